// The state of a Scope, here only so that a Scope needs no allocation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <hearth/detail/job.hpp>
#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <system_error>
#include <type_traits>
#include <utility>

namespace hearth::detail {

struct Fiber;
struct SiblingLink;
class Scheduler;

struct ScopeAccess {
  template <class Scope>
  static auto& state(Scope& scope) noexcept {
    return scope.state_;
  }
};

// An exception and where it goes if nobody joins it, which may be after its runtime has ended.
struct Failure {
  std::exception_ptr exception;
  std::shared_ptr<const std::function<void(std::exception_ptr)>> handler;
};

// Of its children's failures, a scope keeps the first of the gravest. Only an `exception` has a
// handler. The cancellations are those of a fiber that was indeed cancelled.
enum class Severity : std::uint8_t {
  returned_cancellation,
  thrown_cancellation,
  returned_error,
  exception,
};

// A failure that a child returned keeps this mark on the way out of nested joins. So one that
// nobody joins in the end is dropped, as a Task's would be, and cancelling an outer scope is no
// failure.
struct ReturnedMark {
  std::error_code error;
};

void set_child_failure(std::error_code error, std::exception_ptr for_join) noexcept;

// Makes `error` the failure of the calling fiber, which is a scope's child about to return.
template <class Exception>
void fail_as_child(std::error_code error, const Exception& for_join) {
  struct Marked : Exception, ReturnedMark {  // NOLINT(misc-multiple-inheritance)
    Marked(const Exception& plain, ReturnedMark mark) : Exception{plain}, ReturnedMark{mark} {}
  };
  set_child_failure(error, std::make_exception_ptr(Marked{for_join, {error}}));
}

// What a scope keeps of a child's value: only whether it was a failed Result.
struct ChildOutcome;

// How a value that a child returns can fail its scope. An adapter adds its library's type.
template <class T>
struct ChildCheck {};

template <class T>
struct ChildCheck<Result<T>> {
  static void check(const Result<T>& result) {
    if (!result) fail_as_child(result.error(), std::system_error{result.error()});
  }
};

template <>
class JobReturning<ChildOutcome> : public Job {
 protected:
  template <class F>
  void call(F&& callable) {
    using Returned = std::remove_cvref_t<std::invoke_result_t<F>>;
    if constexpr (requires { &ChildCheck<Returned>::check; }) {
      ChildCheck<Returned>::check(std::invoke(std::forward<F>(callable)));
    } else {
      static_cast<void>(std::invoke(std::forward<F>(callable)));
    }
  }
};

// Lock order: the owner's lock, this lock, a child's lock.
struct ScopeState {
  // Under the lock. A place passes straight to the first spawner in line.
  void free_place(Wakeups& woken) noexcept {
    --places_taken;
    spawners.notify_while(
        woken, [this](Waiter& /*next*/) { return places_taken < limit; },
        [this](Waiter& /*next*/) { ++places_taken; });
    if (places_taken == 0) joiners.notify_all(woken);
  }

  Scheduler* scheduler = nullptr;
  std::size_t limit = 0;
  // If set, children fail alone: this gets each exception, and nothing is cancelled.
  const std::function<void(std::exception_ptr)>* on_failure = nullptr;
  Instant deadline = never;
  ListLink<ScopeState> link;  // among the owner's scopes, under the owner's lock
  bool was_made_in_exit = false;

  SpinLock lock;  // guards the rest
  bool cancelled = false;
  bool was_called_off = false;  // Scope::cancel() was what cancelled it
  Severity severity{};          // of the failure
  Fiber* owner = nullptr;
  List<Fiber, SiblingLink> children;
  std::size_t places_taken = 0;  // by children, and by spawners that are about to add one
  WaitQueue spawners;
  WaitQueue joiners;
  Failure failure;
  std::uint64_t cut_short_at = 0;  // the latest of the children that have ended
};

}  // namespace hearth::detail
