// What the scheduler needs of a worker's I/O back end.
#pragma once

#include <atomic>
#include <hearth/detail/atomic.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <mutex>

#include "policy/io.hpp"

namespace hearth::detail {

// Any worker may poll, which is how a stuck worker's I/O is taken over. Only the owner waits.
class Poller {
 public:
  using Effort = policy::Effort;

  Poller() = default;
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  virtual ~Poller() = default;

  // Whether any fiber is waiting for I/O here.
  [[nodiscard]] bool is_in_use() const noexcept {
    return operations_.load(std::memory_order_relaxed) != 0;
  }

  // Wakes the fibers whose I/O has finished, unless another worker is doing so. `horizon` is when
  // the next poll is expected. Returns whether it did enough to make the caller's clock stale.
  bool poll(Effort effort, Instant now, Instant horizon) noexcept {
    const std::unique_lock lock{harvest_lock_, std::try_to_lock};
    return lock && harvest(effort, now, horizon);
  }

  // The owner holds this from before it decides to sleep until it wakes. Otherwise another worker
  // could harvest the interrupt that was meant to end the sleep.
  [[nodiscard]] std::unique_lock<SpinLock> exclude_others() noexcept {
    return std::unique_lock{harvest_lock_};
  }

  // Sleeps until I/O finishes, interrupt() is called or the time is up. May return early. The owner
  // must poll before it waits again.
  virtual void wait(Duration limit) noexcept = 0;

  // Ends the current wait, or the next.
  virtual void interrupt() noexcept = 0;

  // Whether a poll by another worker could find anything to do. Makes no system call.
  [[nodiscard]] virtual bool may_have_work(Instant now) const noexcept = 0;

 protected:
  Atomic<unsigned> operations_{0};

 private:
  virtual bool harvest(Effort effort, Instant now, Instant horizon) noexcept = 0;

  SpinLock harvest_lock_;
};

}  // namespace hearth::detail
