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
  bool is_sample = false;    // it met no queue, so it shows a request's own time
  std::uint32_t period = 0;  // in which it is counted
};
}  // namespace detail

/// Settings for an Admission. None affects what it refuses.
struct AdmissionOptions {
  /// The `service` label of its metrics: any text of 1 to 256 bytes. Those of one name are summed.
  std::string name = "default";
};

/// What an Admission sees, and its totals since it was made.
struct AdmissionStats {
  bool is_overloaded = false;  ///< whether a queue has stood, and is being kept short
  std::chrono::duration<double> queueing_delay{};  ///< expected at the last call; 0 if long ago
  std::chrono::duration<double> time_queued{};     ///< total of that, over all calls
  std::uint64_t in_flight = 0;                     ///< tickets that are held
  std::uint64_t admitted = 0;                      ///< total of tickets given
  std::uint64_t refused = 0;                       ///< total of refusals, which are of three kinds:
  std::uint64_t workers_busy = 0;                  ///< fibers were waiting too long for a worker
  std::uint64_t too_many = 0;  ///< more were in flight than could be served without a long wait
  std::uint64_t too_late = 0;  ///< the deadline was nearer than the expected wait
};

/// Keeps an overloaded service answering in time, by refusing the requests that it cannot serve. It
/// watches how long fibers wait for a worker, and how long admitted requests take, so it also sees
/// a queue for a back end. A burst passes. Once a queue has stood for 100 ms, it is kept short, and
/// lower priorities are refused first.
///
/// Share one among a service's fibers and threads. It may be static, and must outlive its tickets.
/// Runtime::prometheus_text() shows every one.
///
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
