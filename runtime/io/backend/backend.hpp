// One worker's I/O back end. Both kinds wait in edge-triggered epoll. The one with a ring also
// sends several fibers' answers in one call.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <optional>

#include "io/backend/edges.hpp"
#include "io/backend/epoll_set.hpp"
#include "os/alarm.hpp"
#include "sched/poller.hpp"

namespace hearth::detail {

struct BatchedSend;
class Ring;
class Worker;

class Backend final : public Poller {
 public:
  // With a ring of that many entries, or with none. Throws std::system_error, naming the cause.
  Backend(const os::Alarm& alarm, std::optional<unsigned> ring_entries);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() override;

  // Null on a spare, which has none.
  static Backend* of(const Worker& worker) noexcept;

  // An urgent descriptor is seen without going through all those that were ready before it.
  [[nodiscard]] const std::shared_ptr<EpollSet>& set(bool is_urgent) const noexcept {
    return is_urgent ? urgent_ : set_;
  }

  // For a fiber on this worker: waits for the next poll, which sends the message along with others.
  // Returns -EAGAIN if it was not sent, and the caller should try for itself.
  IoResult send_with_others(int socket, const msghdr& message) noexcept;

  [[nodiscard]] policy::QueueAtSend queue_of(const Worker& owner) const noexcept;

  void interrupt() noexcept override { os::signal_eventfd(interrupts_); }

 private:
  static constexpr unsigned batch = tuning::batch;
  static constexpr unsigned most_sends = 32;

  Backend(std::shared_ptr<EpollSet> set, const os::Alarm& alarm,
          std::optional<unsigned> ring_entries);
  [[nodiscard]] bool has_sends() const noexcept {
    return sends_.load(std::memory_order_relaxed) != 0;
  }
  bool sleep(Duration limit) noexcept override;
  void fetch() noexcept override;
  void fetch_from(const EpollSet& set, unsigned most, int timeout_ms) noexcept;
  bool deliver() noexcept override;
  void fetch_urgent() noexcept;
  void flush() noexcept override;

  std::shared_ptr<EpollSet> set_;
  std::shared_ptr<EpollSet> urgent_ = std::make_shared<EpollSet>(set_);
  os::Fd interrupts_;

  // The sends that are left to the next poll. The count too is written under the lock.
  SpinLock batch_lock_;
  std::atomic<unsigned> sends_{0};
  std::array<BatchedSend*, most_sends> unsent_{};

  // Under the harvest lock.
  std::unique_ptr<Ring> ring_;
  bool has_sent_ = false;    // since the last delivery
  bool has_urgent_ = false;  // that set may have events
  bool has_pwait2_ = true;
  std::size_t fetched_ = 0;
  std::array<epoll_event, 2 * batch> events_{};  // from both sets
};

}  // namespace hearth::detail
