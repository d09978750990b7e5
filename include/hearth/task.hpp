/// @file
/// Starting a fiber, and the handle to it.
#pragma once

#include <array>
#include <hearth/detail/cancellation.hpp>
#include <hearth/detail/job.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/options.hpp>
#include <hearth/result.hpp>
#include <span>
#include <utility>
#include <vector>

namespace hearth {

namespace detail {

class Scheduler;

// A null scheduler means that of the calling fiber, and null options the defaults.
Fiber* spawn_task(Scheduler* scheduler, const SpawnOptions* options, const JobRecipe& recipe);
Job& join_task(Fiber* fiber);
void undo_join(Fiber& fiber) noexcept;
void detach_task(Fiber& fiber) noexcept;
void excuse_task(Fiber& fiber) noexcept;  // its exception, if any, counts as handled
void end_task(Fiber& fiber) noexcept;
bool is_joinable(const Fiber& fiber) noexcept;

// These two obey the caller's deadline and cancellation.
Result<std::size_t> wait_for_any(std::span<Fiber* const> fibers, Instant until);
Result<std::size_t> race(std::span<Fiber* const> fibers);

struct TaskFactory;

}  // namespace detail

/// Owns a fiber and its result. Like `std::jthread`, it cancels the fiber and waits for it when it
/// is destroyed or assigned to. It works from fibers and from plain threads, and may outlive its
/// runtime. cancel() may be called during a join(); other calls on one Task must not overlap.
template <class T>
class [[nodiscard]] Task {
 public:
  /// Owns no fiber.
  Task() = default;

  /// Takes over the fiber.
  Task(Task&& other) noexcept : fiber_{std::exchange(other.fiber_, nullptr)} {}

  /// The same, then cancels and waits for the fiber that this owned.
  Task& operator=(Task&& other) noexcept {
    Task replaced{std::move(other)};
    std::swap(fiber_, replaced.fiber_);
    return *this;
  }
  ~Task() {
    if (fiber_ != nullptr) detail::end_task(*fiber_);
  }

  /// Waits for the fiber to end, then returns its value or rethrows its exception. The wait ignores
  /// deadlines; if the caller is cancelled, so is this task. Throws `std::logic_error` if the task
  /// is not joinable() or is the caller's own. If moving the value throws, it stays joinable.
  T join() { return join_as<T>(); }

  /// As join(), but gives up with `std::errc::timed_out` after `span`, or on the caller's deadline
  /// or cancellation. The task then carries on, and is still joinable. Returns a Result of the
  /// task's value, or the task's own Result, as blocking() does.
  template <class Rep, class Period>
  [[nodiscard]] auto join_for(std::chrono::duration<Rep, Period> span) {
    return detail::wait_for_any({&fiber_, 1}, detail::from_now(span)).and_then([this](std::size_t) {
      if constexpr (std::is_object_v<T> && !detail::is_result<T>) {
        return join_as<Result<T>>();
      } else {
        return detail::invoke_flattened([this] { return join(); });
      }
    });
  }

  /// Makes the fiber's current and later sleeps, channel calls and I/O fail with
  /// `std::errc::operation_canceled`, and cancels its scopes. A fiber that has not started still
  /// runs. Does nothing if the fiber has ended.
  void cancel() noexcept {
    if (fiber_ != nullptr) detail::cancel_task(*fiber_);
  }

  /// Lets the fiber run on without an owner, until it ends or its runtime does.
  void detach() noexcept {
    if (fiber_ != nullptr) detail::detach_task(*std::exchange(fiber_, nullptr));
  }

  /// Whether this owns a fiber that has not been joined.
  [[nodiscard]] bool joinable() const noexcept {
    return fiber_ != nullptr && detail::is_joinable(*fiber_);
  }

 private:
  friend struct detail::TaskFactory;
  explicit Task(detail::Fiber* fiber) noexcept : fiber_{fiber} {}

  template <class As>
  As join_as() {
    auto& job = static_cast<detail::JobReturning<T>&>(detail::join_task(fiber_));
    try {
      return job.template take<As>();
    } catch (...) {
      detail::undo_join(*fiber_);
      throw;
    }
  }

  detail::Fiber* fiber_ = nullptr;
};

struct detail::TaskFactory {
  template <class T>
  static Fiber* fiber_of(const Task<T>& task) noexcept {
    return task.fiber_;
  }

  template <class F>
  static Task<ResultOf<F>> spawn(Scheduler* scheduler, const SpawnOptions* options, F&& fn) {
    JobSource<ResultOf<F>, F> source{std::forward<F>(fn)};
    return Task<ResultOf<F>>{spawn_task(scheduler, options, source.recipe())};
  }
};

/// Starts `fn` as a new fiber in the calling fiber's runtime. It inherits neither the caller's
/// deadline nor its cancellation; a Scope's children do, and SpawnOptions::deadline hands one on.
/// It sees the caller's Inherited values. Throws `std::logic_error` on a plain
/// thread, where Runtime::spawn() serves, `std::invalid_argument` for a bad option,
/// `std::bad_alloc`, and `std::system_error` past Options::max_fibers or while there is no memory
/// for stacks.
///
/// The fiber starts with the caller's floating-point modes, as a new thread does. A later change
/// affects only the fiber that makes it.
template <detail::Spawnable F>
[[nodiscard]] Task<detail::ResultOf<F>> spawn(const SpawnOptions& options, F&& fn) {
  return detail::TaskFactory::spawn(nullptr, &options, std::forward<F>(fn));
}

/// Starts `fn` with the default options.
template <detail::Spawnable F>
[[nodiscard]] Task<detail::ResultOf<F>> spawn(F&& fn) {
  return detail::TaskFactory::spawn(nullptr, nullptr, std::forward<F>(fn));
}

/// Waits until one of the tasks has ended, even in failure, cancels the others, and returns the
/// position of the one to join. The others' exceptions count as handled. If the caller's deadline
/// or cancellation ends the wait, no task is cancelled. Throws `std::logic_error` unless all are
/// joinable.
///
///     auto primary = hearth::spawn([&] { return ask(a); });
///     auto hedge = hearth::spawn([&] { return sleep_for(5ms).and_then([&] { return ask(b); }); });
///     return (hearth::first_of(primary, hedge).value() == 0 ? primary : hedge).join();
template <class... T>
[[nodiscard]] Result<std::size_t> first_of(Task<T>&... tasks) {
  return detail::race(std::array{detail::TaskFactory::fiber_of(tasks)...});
}

/// The same for any number of tasks, at least one.
template <class T>
[[nodiscard]] Result<std::size_t> first_of(std::vector<Task<T>>& tasks) {
  std::vector<detail::Fiber*> fibers;
  fibers.reserve(tasks.size());
  for (const Task<T>& task : tasks) fibers.push_back(detail::TaskFactory::fiber_of(task));
  return detail::race(fibers);
}

}  // namespace hearth
