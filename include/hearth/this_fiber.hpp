/// @file
/// What a fiber can do to itself. On a plain thread, all but is_fiber() throw `std::logic_error`.
#pragma once

#include <chrono>
#include <cstdint>
#include <hearth/detail/time.hpp>
#include <hearth/result.hpp>
#include <hearth/stats.hpp>
#include <string_view>

namespace hearth {

namespace detail {
struct Fiber;
Result<void> sleep_for(Duration span);
Result<void> sleep_until(Instant time);
}  // namespace detail

namespace this_fiber {

/// Whether the caller is a fiber rather than a plain thread.
[[nodiscard]] bool is_fiber() noexcept;

/// Lets the fibers waiting for this worker run first.
void yield();

/// Yields if fibers are waiting and this one has had its minimum run, or a more urgent one waits.
/// It costs a few nanoseconds, so a long computation can call it in its inner loop.
void maybe_yield();

/// Sleeps for at least `span`, on the steady clock. Fails early with
/// `std::errc::operation_canceled` or `std::errc::timed_out`. With a span of zero or less, yields.
template <class Rep, class Period>
Result<void> sleep_for(std::chrono::duration<Rep, Period> span) {
  return detail::sleep_for(detail::saturate(span));
}

/// Sleeps until `time`, of any clock, as sleep_for() does.
template <class Span, class Clock = std::chrono::steady_clock>
Result<void> sleep_until(std::chrono::time_point<Clock, Span> time) {
  return detail::sleep_until(detail::instant_at(time));
}

/// The worker that is running this fiber, from 0 to Runtime::workers() - 1. No other fiber has that
/// number until this one's next call that can wait or yield. This is such a call itself, since on a
/// spare thread it first takes the fiber to a worker. Only if every worker has been stuck for a
/// second, perhaps waiting for this very fiber, does it share the number of one of them. So does a
/// fiber that a PinGuard had tied to a spare before the program's first such call.
[[nodiscard]] unsigned worker();

/// Whether this fiber has been cancelled: for computations that make no call that would fail. It
/// says nothing of deadlines, and is false under a Shield.
[[nodiscard]] bool cancelled();

/// A number that no other fiber of its runtime has had, by which dumps and traces know it.
[[nodiscard]] std::uint64_t id();

/// What the scheduler has learned of this fiber.
[[nodiscard]] FiberStats stats();

/// This fiber's name, or empty. The view lasts until the name changes or the fiber ends.
[[nodiscard]] std::string_view name();

/// Names this fiber. Throws `std::invalid_argument` past 256 bytes.
void set_name(std::string_view name);

}  // namespace this_fiber

/// Keeps the calling fiber on its current thread until the end of the block, so that it may hold
/// the address of a `thread_local` across a wait. Other fibers still run there in between. Guards
/// nest. If the program uses this_fiber::worker(), a guard leaves a spare thread first, as that
/// does. Throws `std::logic_error` on a plain thread.
class PinGuard {
 public:
  [[nodiscard]] PinGuard();
  PinGuard(const PinGuard&) = delete;
  PinGuard& operator=(const PinGuard&) = delete;
  ~PinGuard();

 private:
  detail::Fiber* fiber_;
  bool was_pinned_;
};

}  // namespace hearth
