// What the scheduler needs of a worker's I/O back end, and when it asks.
#pragma once

#include <atomic>
#include <hearth/detail/atomic.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <mutex>
#include <utility>

#include "policy/io.hpp"
#include "sched/virtual_clock.hpp"

namespace hearth::detail {

// Any worker may poll, which is how a stuck worker's I/O is taken over. Only the owner waits.
class Poller {
 public:
  // `interests` counts its reasons to be polled.
  explicit Poller(const Atomic<unsigned>& interests) noexcept : interests_{interests} {}
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  virtual ~Poller() = default;

  [[nodiscard]] bool is_in_use() const noexcept {
    return interests_.load(std::memory_order_relaxed) != 0;
  }

  // Whether it is worth another worker's while to poll.
  [[nodiscard]] bool may_have_work(Instant now) const noexcept {
    return policy::may_help_poll(asked_at_.load(std::memory_order_relaxed), now);
  }

  // Wakes the fibers whose descriptors are ready, unless another worker is doing so. `horizon` is
  // when the next poll is expected. Returns whether it woke any.
  bool poll(policy::Effort effort, Instant now, Instant horizon) noexcept {
    const bool ends_batch = effort == policy::Effort::thorough || now >= batch_due();
    if (!ends_batch && !policy::is_poll_due(asked_at_.load(std::memory_order_relaxed), horizon))
      return false;
    const std::unique_lock lock{harvest_lock_, std::try_to_lock};
    if (!lock) return false;
    if (ends_batch) flush();  // first, since the peers of its sends may be among the descriptors
    fetch();
    asked_at_.store(now, std::memory_order_relaxed);
    return deliver();
  }

  // The owner holds this from before it decides to sleep until it has called finish_wait().
  // Otherwise another worker could harvest the interrupt that was meant to end the sleep.
  [[nodiscard]] std::unique_lock<SpinLock> exclude_others() noexcept {
    return std::unique_lock{harvest_lock_};
  }

  // Sleeps until a descriptor is ready, interrupt() is called or the time is up. The shard's alarm
  // ends one of its workers' sleeps. May return early.
  void wait(Duration limit) noexcept {
    if (virtual_clock_ == nullptr) return static_cast<void>(sleep(limit));
    virtual_clock_->pass(limit, [this](Duration real) { return sleep(real); });
  }

  // Before the first wait. Null stands for real time.
  void keep_time_by(VirtualClock* clock) noexcept { virtual_clock_ = clock; }

  // Wakes the fibers that the wait found ready.
  bool finish_wait(Instant now) noexcept {
    flush();
    asked_at_.store(now, std::memory_order_relaxed);
    return deliver();
  }

  // Ends the current wait, or the next.
  virtual void interrupt() noexcept = 0;

  // Whether the alarm has rung here since the last call. For the owner, while it excludes others.
  bool take_alarm() noexcept { return std::exchange(has_rung_, false); }

 protected:
  void note_alarm() noexcept { has_rung_ = true; }

  // When the sends that fibers have left to it must be made, or `never`. They are made sooner if
  // the worker has nothing else to run.
  [[nodiscard]] Instant batch_due() const noexcept {
    return batch_due_.load(std::memory_order_relaxed);
  }
  void set_batch_due(Instant time) noexcept { batch_due_.store(time, std::memory_order_relaxed); }

 private:
  // A wait in real time. Returns false if all of it passed.
  virtual bool sleep(Duration limit) noexcept = 0;

  virtual void flush() noexcept = 0;  // the batch
  virtual void fetch() noexcept = 0;  // as wait() does, but at once
  virtual bool deliver() noexcept = 0;

  const Atomic<unsigned>& interests_;
  std::atomic<Instant> asked_at_{};
  std::atomic<Instant> batch_due_{never};
  SpinLock harvest_lock_;
  bool has_rung_ = false;  // under that lock
  VirtualClock* virtual_clock_ = nullptr;
};

}  // namespace hearth::detail
