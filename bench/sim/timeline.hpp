// Simulated threads. Each runs ordinary code on a stack of its own, and takes no time until it says
// so. The one that is furthest behind always runs next, so they interleave as real threads would.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <queue>
#include <vector>

#include "common/units.hpp"
#include "fiber/stack_pool.hpp"
#include "fiber/switch.hpp"

namespace bench::sim {

namespace detail = hearth::detail;
using detail::never;

class Timeline {
 public:
  class Thread {
    friend Timeline;
    std::function<void()> body_;
    detail::Stack* stack_ = nullptr;
    detail::SavedContext context_ = nullptr;
    Instant resumes_at_ = never;
  };

  [[nodiscard]] Instant now() const noexcept { return now_; }
  [[nodiscard]] std::uint64_t events() const noexcept { return posted_; }

  // It starts now, and must end before the timeline does.
  Thread& start(std::function<void()> body);

  // Rethrows what ends a thread.
  void run_until(Instant end);

  // For the running thread: returns at `time`, or at an earlier one given to wake().
  void sleep_until(Instant time) noexcept;

  void wake(Thread& sleeper, Instant time);

  detail::Switcher switcher;

 private:
  struct Event {
    bool operator>(const Event& other) const noexcept {
      return time != other.time ? time > other.time : order > other.order;
    }

    Instant time;
    std::uint64_t order;
    Thread* thread;
  };

  static void enter(detail::Transfer transfer) noexcept;
  void leave(bool for_good) noexcept;

  Instant now_;
  Instant end_;
  std::uint64_t posted_ = 0;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  Thread* running_ = nullptr;
  detail::SavedContext main_ = nullptr;
  std::exception_ptr failure_;
  std::deque<Thread> threads_;
  detail::StackPool unused_pool_;
  detail::StackFactory stacks_;
};

}  // namespace bench::sim
