// What `co_await` needs of a Task and a Future, and await() of any awaitable.
#pragma once

#include <coroutine>
#include <cstdint>
#include <exception>
#include <functional>
#include <hearth/detail/resumption.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/future.hpp>
#include <hearth/task.hpp>
#include <memory>
#include <type_traits>
#include <utility>

namespace hearth::detail {

// NOLINTBEGIN(readability-convert-member-functions-to-static): the compiler calls them on objects

// Each of these two holds an rvalue, and refers to an lvalue.
template <class Held>
class TaskAwaiter {
 public:
  explicit TaskAwaiter(Held&& task) noexcept : task_{std::forward<Held>(task)} {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> coroutine) {
    return resumption_.after(TaskFactory::fiber_of(task_), coroutine);
  }
  decltype(auto) await_resume() { return task_.join(); }

 private:
  Held task_;
  Resumption resumption_;
};

template <class Held>
class FutureAwaiter {
 public:
  explicit FutureAwaiter(Held&& future) noexcept : future_{std::forward<Held>(future)} {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> coroutine) {
    return resumption_.after(future_.state(), coroutine);
  }

  // An outcome that is there is delivered even to a caller that is interrupted.
  auto await_resume() { return future_.state().ready.is_set() ? future_.try_get() : future_.get(); }

 private:
  Held future_;
  Resumption resumption_;
};

template <class A>
decltype(auto) awaiter_of(A&& awaitable) {
  if constexpr (requires { std::forward<A>(awaitable).operator co_await(); }) {
    return std::forward<A>(awaitable).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<A>(awaitable)); }) {
    return operator co_await(std::forward<A>(awaitable));
  } else {
    return std::forward<A>(awaitable);
  }
}

template <class A>
using AwaiterOf = decltype(detail::awaiter_of(std::declval<A>()));

template <class A>
concept Awaitable = requires(AwaiterOf<A>& awaiter) {
  awaiter.await_ready();
  awaiter.await_resume();
};

template <class A>
using Resumed = decltype(std::declval<AwaiterOf<A>&>().await_resume());

// An rvalue reference may be to a part of the awaiter, so that becomes a value.
template <class A>
using Awaited = std::conditional_t<std::is_lvalue_reference_v<Resumed<A>>, Resumed<A>,
                                   std::remove_cvref_t<Resumed<A>>>;

// What a resumption may still use after await() has given up. A result that is a reference may be
// to a part of the awaitable, which must then stay where it is, as must one that a move would
// slice.
template <class A>
struct Operand {
  static constexpr bool is_taken_over =
      std::is_object_v<A> && !std::is_const_v<A> && std::is_move_constructible_v<A> &&
      !std::is_polymorphic_v<A> && !std::is_reference_v<Awaited<A>>;

  explicit Operand(A&& given)
      : awaitable(std::forward<A>(given)),
        awaiter(detail::awaiter_of(std::forward<A>(awaitable))) {}

  std::conditional_t<is_taken_over, A, A&&> awaitable;
  AwaiterOf<A> awaiter;
};

// These wait in a fiber of their own, which uses the caller's Task or Future until it ends the
// wait.
template <class Awaiter>
inline constexpr bool borrows_from_caller = false;
template <class Held>
inline constexpr bool borrows_from_caller<TaskAwaiter<Held&>> = true;
template <class Held>
inline constexpr bool borrows_from_caller<FutureAwaiter<Held&>> = true;

// The promise of a coroutine that awaits something in a fiber's or a thread's stead. The caller
// frees it, unless it was abandoned: it then frees itself, should it ever be resumed.
struct StandIn {
  using Handle = std::coroutine_handle<StandIn>;

  enum class Stage : std::uint8_t { waiting, abandoned, resumed, ended };

  struct Started {
    using promise_type = StandIn;

    Handle handle;
  };

  struct Ending : std::suspend_always {
    void await_suspend(Handle self) const noexcept;
  };

  Started get_return_object() noexcept { return {Handle::from_promise(*this)}; }
  [[nodiscard]] std::suspend_never initial_suspend() const noexcept { return {}; }
  [[nodiscard]] Ending final_suspend() const noexcept { return {}; }
  void return_void() const noexcept {}
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  std::exception_ptr exception;
  std::shared_ptr<void> operand;  // once it is abandoned

  SpinLock lock;  // guards the rest
  Stage stage = Stage::waiting;
  WaitQueue caller;
};

// Returns the coroutine to go on with.
using Suspend = std::function<std::coroutine_handle<>(StandIn::Handle)>;

template <class Awaiter>
std::coroutine_handle<> suspend_on(Awaiter& awaiter, StandIn::Handle self) {
  using Answer = decltype(awaiter.await_suspend(self));
  if (awaiter.await_ready()) return self;
  if constexpr (std::is_void_v<Answer>) {
    awaiter.await_suspend(self);
  } else if constexpr (std::is_same_v<Answer, bool>) {
    if (!awaiter.await_suspend(self)) return self;
  } else {
    return awaiter.await_suspend(self);
  }
  return std::noop_coroutine();
}

// `take` runs where the awaiter resumes, and the caller waits for it. Given an `operand` to leave
// behind, an unshielded fiber gives up at its runtime's end, and `take` then never runs.
void await_in_stand_in(const Suspend& suspend, const std::function<void()>& take,
                       std::shared_ptr<void> operand);

// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace hearth::detail
