// What `co_await` needs of a Task and a Future, and await() of any awaitable.
#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <hearth/detail/resumption.hpp>
#include <hearth/event.hpp>
#include <hearth/future.hpp>
#include <hearth/task.hpp>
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

// The promise of a coroutine that awaits something in a fiber's or a thread's stead.
struct StandIn {
  using Handle = std::coroutine_handle<StandIn>;

  struct Started {
    using promise_type = StandIn;

    Handle handle;
  };

  struct Ending : std::suspend_always {
    void await_suspend(Handle self) const noexcept { self.promise().ended.set(); }
  };

  Started get_return_object() noexcept { return {Handle::from_promise(*this)}; }
  [[nodiscard]] std::suspend_never initial_suspend() const noexcept { return {}; }
  [[nodiscard]] Ending final_suspend() const noexcept { return {}; }
  void return_void() const noexcept {}
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  Event ended;
  std::exception_ptr exception;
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

// `take` runs where the awaiter resumes, and the caller waits for it.
void await_in_stand_in(const Suspend& suspend, const std::function<void()>& take);

// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace hearth::detail
