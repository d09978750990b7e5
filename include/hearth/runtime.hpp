/// @file
/// The workers that run fibers.
#pragma once

#include <chrono>
#include <cstddef>
#include <hearth/fiber_info.hpp>
#include <hearth/options.hpp>
#include <hearth/policy.hpp>
#include <hearth/stats.hpp>
#include <hearth/task.hpp>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace hearth {

class Runtime;

namespace detail {
class Clock;
struct RuntimeAccess;
struct RuntimeState;

// A spawn in two steps, of which only the first can fail. The second must follow.
Fiber& prepare_task(Runtime& runtime, const JobRecipe& recipe);
void launch_detached(Fiber& fiber) noexcept;
}  // namespace detail

/// A set of worker threads and the fibers that they run. A process may hold several, at once or one
/// after another. Every member may be called from any thread or fiber.
///
///     hearth::Runtime runtime;
///     int answer = runtime.run([] { return 42; });
class Runtime {
 public:
  /// Starts the workers. Throws `std::invalid_argument` for a bad setting, naming it, its value and
  /// the valid choices, and `std::system_error` if the system refuses a resource.
  explicit Runtime(const Options& options);

  /// With the default options.
  Runtime() : Runtime(Options{}) {}
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Cancels the fibers that are left and waits for them. Must not run on one of them, except in
  /// `exit`. When that is called on a fiber or on another of hearth's threads, a static Runtime,
  /// Task or Scope leaves its fibers running, as `exit` leaves threads.
  ~Runtime();

  /// Runs `fn` as a fiber, waits for it, and returns its value or rethrows its exception.
  template <detail::Spawnable F>
  detail::ResultOf<F> run(F&& fn) {
    return spawn(std::forward<F>(fn)).join();
  }

  /// Starts `fn` as a fiber. Throws as hearth::spawn() does, but works on any thread.
  template <detail::Spawnable F>
  [[nodiscard]] Task<detail::ResultOf<F>> spawn(const SpawnOptions& options, F&& fn) {
    return detail::TaskFactory::spawn(scheduler_, &options, std::forward<F>(fn));
  }

  /// Starts `fn` with the default options.
  template <detail::Spawnable F>
  [[nodiscard]] Task<detail::ResultOf<F>> spawn(F&& fn) {
    return spawn(SpawnOptions{}, std::forward<F>(fn));
  }

  /// Cancels every fiber, present and future, waits up to `limit` for them to end, and returns
  /// those that have not. If any are still there when the runtime is destroyed, it then leaves them
  /// running, with their workers, instead of waiting: end the process before what they use goes.
  template <class Rep, class Period>
  [[nodiscard]] std::vector<FiberInfo> shutdown_for(std::chrono::duration<Rep, Period> limit) {
    return shutdown_by(detail::from_now(limit));
  }

  /// The number of workers.
  [[nodiscard]] unsigned workers() const noexcept;

  /// How many of them take work. It falls when the process's CPU quota or affinity mask shrinks,
  /// and rises again, within a second of running. An inactive worker still runs the fibers pinned
  /// to it.
  [[nodiscard]] unsigned active_workers() const noexcept;

  /// The policy in force.
  [[nodiscard]] Policy policy() const noexcept;

  /// Changes the policy. Each worker adopts it within a few fiber switches.
  void set_policy(const Policy& policy) noexcept;

  /// The I/O back end in use.
  [[nodiscard]] IoBackend io_backend() const noexcept;

  /// One line for a log: the workers, whether they are pinned, the policy, and the I/O back end,
  /// with the reason for any fallback.
  [[nodiscard]] std::string describe() const;

  /// What the scheduler has done so far.
  [[nodiscard]] Stats stats() const noexcept;

  /// One worker's part of that. What other threads do, spares too, is in no worker's. Throws
  /// `std::out_of_range` unless `worker` is below workers().
  [[nodiscard]] Stats stats(unsigned worker) const;

  /// What the pool that blocking() uses is doing, and has done.
  [[nodiscard]] BlockingStats blocking_stats() const noexcept;

  /// Those counts, and every BlockingPool's and Admission's, in Prometheus's text format, version
  /// 0.0.4.
  [[nodiscard]] std::string prometheus_text() const;

  /// Begins to record every run, reservation and wakeup, keeping the newest that fit in `bytes`. It
  /// records the workers and the first four spare threads, and discards a trace under way.
  /// Throws `std::invalid_argument` for a size that cannot be used.
  void start_trace(std::size_t bytes = std::size_t{32} << 20U);

  /// Ends the trace, and returns it as JSON that Perfetto opens. Throws `std::logic_error` if none
  /// is under way.
  [[nodiscard]] std::string stop_trace();

  /// Every fiber, by id. It stops no worker and needs none, so each fiber is seen at its own
  /// moment. To read a running fiber's stack it sends that worker SIGURG, and handles that signal
  /// and SIGSEGV meanwhile; a system call that cannot be restarted then fails with `EINTR`.
  [[nodiscard]] std::vector<FiberInfo> fibers() const;

  /// The same as text, after a line from describe().
  [[nodiscard]] std::string dump() const;

 private:
  friend struct detail::RuntimeAccess;
  friend detail::Fiber& detail::prepare_task(Runtime& runtime, const detail::JobRecipe& recipe);
  Runtime(const Options& options, const detail::Clock& clock, bool may_be_dumped);

  std::vector<FiberInfo> shutdown_by(detail::Instant until);

  std::unique_ptr<detail::RuntimeState> state_;
  detail::Scheduler* scheduler_ = nullptr;  // the state's
};

}  // namespace hearth
