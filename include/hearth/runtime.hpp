/// @file
/// The workers that run fibers.
#pragma once

#include <hearth/options.hpp>
#include <hearth/policy.hpp>
#include <hearth/stats.hpp>
#include <hearth/task.hpp>
#include <memory>
#include <string>
#include <utility>

namespace hearth {

namespace detail {
class Clock;
struct RuntimeAccess;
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
  Runtime() : Runtime(Options{}) {}
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Cancels the fibers that are left and waits for them. Must not run on one of them.
  ~Runtime();

  /// Runs `fn` as a fiber, waits for it, and returns its value or rethrows its exception.
  template <detail::Spawnable F>
  detail::ResultOf<F> run(F&& fn) {
    return spawn(std::forward<F>(fn)).join();
  }

  /// Starts `fn` as a fiber. Throws `std::invalid_argument` for a bad option.
  template <detail::Spawnable F>
  [[nodiscard]] Task<detail::ResultOf<F>> spawn(const SpawnOptions& options, F&& fn) {
    return detail::TaskFactory::spawn(scheduler_.get(), options, std::forward<F>(fn));
  }

  /// Starts `fn` with the default options.
  template <detail::Spawnable F>
  [[nodiscard]] Task<detail::ResultOf<F>> spawn(F&& fn) {
    return spawn(SpawnOptions{}, std::forward<F>(fn));
  }

  /// The number of workers.
  [[nodiscard]] unsigned workers() const noexcept;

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

 private:
  friend struct detail::RuntimeAccess;
  Runtime(const Options& options, const detail::Clock& clock);

  IoBackend io_backend_ = IoBackend::uring;
  std::string workers_note_;
  std::string io_note_;
  std::unique_ptr<detail::Scheduler> scheduler_;
};

}  // namespace hearth
