/// @file
/// A meeting point for a fixed number of fibers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <hearth/condition_variable.hpp>
#include <hearth/mutex.hpp>
#include <hearth/result.hpp>

namespace hearth {

/// As `std::barrier`, for fibers and plain threads: each phase ends when all have arrived. It must
/// outlive every call on it.
///
///     hearth::Barrier step{parts.size(), [&] { std::swap(current, next); }};
///     for (Part& part : parts) scope.spawn([&] { while (step.arrive_and_wait()) part.relax(); });
class Barrier {
 public:
  /// For `count` participants. The last to arrive in each phase runs `on_completion` before any
  /// goes on. That may wait, but not use the barrier; if it throws, the phase ends and that
  /// participant gets the exception. Throws `std::invalid_argument` for a count of 0, or one so
  /// large that it must have been negative.
  explicit Barrier(std::size_t count, std::function<void()> on_completion = {});

  /// Waits for the others, and returns whether the caller came last. A wait that fails with
  /// `std::errc::timed_out` or `operation_canceled` takes its arrival back.
  [[nodiscard]] Result<bool> arrive_and_wait();

  /// Leaves for good: neither this phase nor a later one waits for the caller. Like the call above,
  /// it throws `std::logic_error` once all have left.
  void arrive_and_drop();

 private:
  void require_participants() const;
  bool end_phase_if_due();

  std::function<void()> on_completion_;
  Mutex mutex_;  // guards the rest
  ConditionVariable phase_ended_;
  std::size_t participants_;
  std::size_t waiting_ = 0;
  std::uint64_t phase_ = 0;
};

}  // namespace hearth
