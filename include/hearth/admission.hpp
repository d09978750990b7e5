/// @file
/// Refusing requests early when a service is overloaded.
#pragma once

#include <chrono>
#include <cstdint>
#include <hearth/options.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <string>
#include <utility>

namespace hearth {

namespace detail {
// What the policy notes of an admitted request.
struct AdmissionPass {
  std::chrono::steady_clock::time_point admitted_at;
  std::chrono::steady_clock::time_point deadline;
  std::chrono::steady_clock::duration queued{};  // for a worker, before that
  std::uint32_t in_flight = 0;                   // then, with itself
  std::uint32_t period = 0;                      // in which it is counted
  std::uint32_t round = 0;                       // that follows it, if any does
};
}  // namespace detail

/// Settings for an Admission. None affects what it refuses.
struct AdmissionOptions {
  /// The `service` label of its metrics: any text of 1 to 256 bytes. Those of one name are summed.
  std::string name = "default";
};

/// What an Admission sees, and its totals since it was made.
struct AdmissionStats {
  bool is_overloaded = false;  ///< whether it has been shedding load within the last second
  std::chrono::duration<double> queueing_delay{};  ///< for a worker at the last call, if recent
  std::chrono::duration<double> time_queued{};     ///< total of that, over all calls
  std::uint64_t in_flight = 0;                     ///< tickets that are held
  std::uint64_t admitted = 0;                      ///< total of tickets given
  std::uint64_t refused = 0;                       ///< total of refusals, which are of three kinds:
  std::uint64_t workers_busy = 0;                  ///< fibers were waiting too long for a worker
  std::uint64_t too_many = 0;  ///< more were in flight than could be served without a long wait
  std::uint64_t too_late = 0;  ///< the deadline had passed
};

/// Keeps an overloaded service answering in time, by refusing the requests that it cannot serve. It
/// watches how long fibers wait for a worker, and how much of the time to their Deadline admitted
/// requests use, so it also sees a queue for a back end. Under overload it holds requests to about
/// half of that time, and refuses lower priorities first. A burst that fits in it passes. Without a
/// Deadline it lets waits grow to about half a second, and then holds them near 50 ms.
///
/// Share one among a service's fibers and threads. It may be static, and must outlive its tickets.
/// Runtime::prometheus_text() shows every one.
/// Each call takes the Admission's lock, so use several for millions of requests a second.
///
///     const hearth::Deadline limit{250ms};
///     const auto ticket = admission.enter();
///     if (!ticket) return busy();
class Admission {
  struct State;

 public:
  /// Held while a request is served. It may be moved to another fiber or thread.
  class Ticket {
   public:
    /// Takes over the request.
    Ticket(Ticket&& other) noexcept
        : state_{std::exchange(other.state_, nullptr)}, pass_{other.pass_} {}

    /// Ends this one's request, and takes over the other's.
    Ticket& operator=(Ticket&& other) noexcept {
      Ticket taken{std::move(other)};
      std::swap(state_, taken.state_);
      std::swap(pass_, taken.pass_);
      return *this;
    }

    ~Ticket();

   private:
    friend Admission;

    Ticket(State& state, const detail::AdmissionPass& pass) noexcept
        : state_{&state}, pass_{pass} {}

    State* state_;
    detail::AdmissionPass pass_;
  };

  Admission();

  /// Throws `std::invalid_argument` for a bad setting, naming it.
  explicit Admission(AdmissionOptions options);

  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission();

  /// Asks for a request that has been read, at the caller's priority and under its Deadline. Fails
  /// with `std::errc::resource_unavailable_try_again`, and may then let other fibers run.
  [[nodiscard]] Result<Ticket> enter() noexcept;

  /// The same at the request's own priority, for a fiber that serves several kinds.
  [[nodiscard]] Result<Ticket> enter(Priority priority) noexcept;

  /// The figures at about this moment.
  [[nodiscard]] AdmissionStats stats() const noexcept;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace hearth
