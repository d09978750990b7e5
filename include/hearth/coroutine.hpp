/// @file
/// C++20 coroutines, both ways. hearth has no coroutine type of its own: use any library's.
///
/// A coroutine leaves its fiber at each suspension. So across one it must not keep what belongs to
/// a fiber: a Deadline, a Shield, a Scope, a PinGuard, an Inherited's guard or a held mutex. A
/// Semaphore may be held. A coroutine may be destroyed while it waits, unless another thread is
/// ending that wait.
#pragma once

#include <functional>
#include <hearth/detail/awaiters.hpp>
#include <hearth/future.hpp>
#include <hearth/task.hpp>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace hearth {

/// Makes the calling fiber or thread wait as `co_await awaitable` would, and returns the value or
/// rethrows the exception. An awaitable has no way to be cancelled, so neither a deadline nor a
/// cancellation ends the wait: pass it this_fiber::stop_token(), or await it in a task that you can
/// leave behind. One that works only in its own library's coroutines must be wrapped in such.
///
/// Only the end of the runtime does, after a second's grace: a fiber with no Shield then throws
/// `std::system_error` with `std::errc::operation_canceled`. An awaitable that was passed as a
/// movable rvalue, and yields no reference, is kept until it completes. Whatever else it uses goes
/// with the caller's frames, so use a Shield if it may still be using those by then.
template <detail::Awaitable A>
detail::Awaited<A> await(A&& awaitable) {
  using T = detail::Awaited<A>;
  const auto operand = std::make_shared<detail::Operand<A>>(std::forward<A>(awaitable));
  auto& awaiter = operand->awaiter;
  const auto wait_and = [&](const std::function<void()>& take) {
    detail::await_in_stand_in(
        [&](auto self) { return detail::suspend_on(awaiter, self); }, take,
        detail::borrows_from_caller<detail::AwaiterOf<A>> ? nullptr : operand);
  };
  if constexpr (std::is_void_v<T>) {
    wait_and([&] { awaiter.await_resume(); });
  } else if constexpr (std::is_reference_v<T>) {
    std::remove_reference_t<T>* referent = nullptr;
    wait_and([&] { referent = std::addressof(awaiter.await_resume()); });
    return *referent;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn)
  } else {
    std::optional<T> value;
    wait_and([&] { value.emplace(awaiter.await_resume()); });
    return std::move(*value);  // NOLINT(bugprone-unchecked-optional-access)
  }
}

/// `co_await task` is as Task::join(). Unless the task has ended already, the coroutine goes on in
/// a new fiber of the task's runtime. If there can be no such fiber, or no stack for it, the
/// `co_await` throws as spawn() does, without suspending.
template <class T>
auto operator co_await(Task<T>& task) noexcept {
  return detail::TaskAwaiter<Task<T>&>{task};
}

/// The same, taking the task over.
template <class T>
auto operator co_await(Task<T>&& task) noexcept {
  return detail::TaskAwaiter<Task<T>>{std::move(task)};
}

/// `co_await future` is as Future::get(). A coroutine that suspends on a fiber goes on in a new
/// one, with `std::errc::operation_canceled` if the runtime ends first. One that suspends on a
/// plain thread goes on inside the call that settles the promise, but with the Inherited values and
/// floating-point modes that it had, fresh FiberLocals, and no deadline or cancellation. Where such
/// coroutines settle one another's promises, they nest for only a few kilobytes of stack. The next
/// then goes on once its setter has suspended or ended, so that one must not block for it.
template <class T>
auto operator co_await(Future<T>& future) noexcept {
  return detail::FutureAwaiter<Future<T>&>{future};
}

/// The same, taking the future over.
template <class T>
auto operator co_await(Future<T>&& future) noexcept {
  return detail::FutureAwaiter<Future<T>>{std::move(future)};
}

/// The same for any number of coroutines.
template <class T>
auto operator co_await(SharedFuture<T> future) noexcept {
  return detail::FutureAwaiter<SharedFuture<T>>{std::move(future)};
}

}  // namespace hearth
