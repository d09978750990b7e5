/// @file
/// One value, passed from any thread to a fiber. A deadline ends the wait for it and not the work,
/// so wait for an operation that uses the caller's variables with wait_for_callback().
#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <exception>
#include <future>
#include <hearth/detail/settling.hpp>
#include <hearth/event.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace hearth {

template <class T>
class Future;

template <class T>
class Promise;

template <class T>
class SharedFuture;

namespace detail {

template <class T>
struct FutureState : Settling {
  std::atomic<bool> claimed{false};  // by whoever supplies the outcome
  std::atomic<bool> has_future{false};
  std::optional<Result<T>> outcome;
  std::exception_ptr exception;
};

template <class F>
class FutureAwaiter;

// What a Future and a SharedFuture have in common. Each call throws `std::logic_error` on one that
// is not valid().
template <class T>
class FutureBase {
 public:
  /// Waits for the outcome, and leaves it there. Fails with `std::errc::timed_out` or
  /// `operation_canceled`.
  [[nodiscard]] Result<void> wait() const { return state().ready.wait(); }

  /// The same, for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<void> wait_for(std::chrono::duration<Rep, Period> span) const {
    return state().ready.wait_for(span);
  }

  /// The same, until `time`.
  template <class Clock, class Span>
  [[nodiscard]] Result<void> wait_until(std::chrono::time_point<Clock, Span> time) const {
    return state().ready.wait_until(time);
  }

 protected:
  FutureBase() = default;
  explicit FutureBase(std::shared_ptr<FutureState<T>> state) noexcept : state_{std::move(state)} {}
  FutureBase(const FutureBase&) = default;
  FutureBase(FutureBase&&) noexcept = default;
  FutureBase& operator=(const FutureBase&) = default;
  FutureBase& operator=(FutureBase&&) noexcept = default;
  ~FutureBase() = default;

 private:
  friend class Future<T>;
  friend class SharedFuture<T>;
  template <class>
  friend class FutureAwaiter;

  [[nodiscard]] FutureState<T>& state() const {
    if (!state_) throw std::logic_error{"hearth: this Future is empty, or its outcome was taken"};
    return *state_;
  }

  [[nodiscard]] Result<void> try_wait() const {
    if (state().ready.is_set()) return {};
    give_way();
    return std::errc::operation_would_block;
  }

  std::shared_ptr<FutureState<T>> state_;
};

}  // namespace detail

/// The receiving end of a Promise. `wait()`, `wait_for(span)` and `wait_until(time)` wait for the
/// outcome and leave it there.
template <class T>
class Future : public detail::FutureBase<T> {
 public:
  /// Not valid().
  Future() = default;

  /// Leaves the other one not valid().
  Future(Future&&) noexcept = default;

  /// The same, dropping any outcome that this one has yet to take.
  Future& operator=(Future&&) noexcept = default;
  ~Future() = default;

  /// Waits for the outcome and takes it: the value, the error, or the exception, which is rethrown.
  /// The error is `std::future_errc::broken_promise` if every copy of the promise went without
  /// setting one. After a deadline or a cancellation, or if moving the value throws, the future
  /// stays valid. Throws `std::logic_error` if it is not.
  [[nodiscard]] Result<T> get() { return take(this->wait()); }

  /// The same, for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<T> get_for(std::chrono::duration<Rep, Period> span) {
    return take(this->wait_for(span));
  }

  /// As get(), but fails with `std::errc::operation_would_block` instead of waiting. It may then
  /// give way, as this_fiber::maybe_yield() does.
  [[nodiscard]] Result<T> try_get() { return take(this->try_wait()); }

  /// Whether this has a promise's outcome, or awaits one.
  [[nodiscard]] bool valid() const noexcept { return this->state_ != nullptr; }

  /// Passes the outcome to a future that many may read, and leaves this one not valid().
  [[nodiscard]] SharedFuture<T> share() noexcept { return std::move(*this); }

 private:
  friend class Promise<T>;
  explicit Future(std::shared_ptr<detail::FutureState<T>> state) noexcept
      : detail::FutureBase<T>{std::move(state)} {}

  Result<T> take(Result<void> waited) {
    if (!waited) return {unexpect, waited.error()};
    auto taken = std::move(this->state_);
    if (taken->exception) std::rethrow_exception(std::exchange(taken->exception, nullptr));
    std::optional<Result<T>>& outcome = taken->outcome;
    if (!outcome) return {unexpect, std::future_errc::broken_promise};
    try {
      return std::move(*outcome);
    } catch (...) {
      this->state_ = std::move(taken);
      throw;
    }
  }
};

/// A Future that can be copied, and read any number of times by any fibers and threads at once.
/// Each gets a copy of the value, so share a large one through a `std::shared_ptr`.
template <class T>
class SharedFuture : public detail::FutureBase<T> {
 public:
  /// Not valid().
  SharedFuture() = default;

  /// Takes the future's place.
  SharedFuture(Future<T>&& future) noexcept : detail::FutureBase<T>{std::move(future)} {}

  /// As Future::get(), but it stays valid.
  [[nodiscard]] Result<T> get() const { return copy(this->wait()); }

  /// The same, for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<T> get_for(std::chrono::duration<Rep, Period> span) const {
    return copy(this->wait_for(span));
  }

  /// As Future::try_get(), but it stays valid.
  [[nodiscard]] Result<T> try_get() const { return copy(this->try_wait()); }

  /// Whether this has a promise's outcome, or awaits one.
  [[nodiscard]] bool valid() const noexcept { return this->state_ != nullptr; }

 private:
  [[nodiscard]] Result<T> copy(Result<void> waited) const {
    if (!waited) return {unexpect, waited.error()};
    const detail::FutureState<T>& shared = this->state();
    if (shared.exception) std::rethrow_exception(shared.exception);
    if (!shared.outcome) return {unexpect, std::future_errc::broken_promise};
    return *shared.outcome;
  }
};

/// Supplies a Future's outcome, from any thread and without ever blocking, though a coroutine
/// that awaits it on a plain thread goes on inside the setter. Copies share one
/// outcome, so a promise fits in a `std::function`. Each setter returns whether it was the first.
///
///     hearth::Promise<Reply> promise;
///     hearth::Future<Reply> future = promise.get_future();
///     client.call(request, [p = std::move(promise)](Reply r) { p.set_value(std::move(r)); });
///     hearth::Result<Reply> reply = future.get();
template <class T>
class Promise {
 public:
  Promise() : keeper_{std::make_shared<Keeper>()} {}

  /// The one future. Throws `std::logic_error` the second time.
  [[nodiscard]] Future<T> get_future() const {
    if (!keeper_ || keeper_->state->has_future.exchange(true)) {
      throw std::logic_error{"hearth: this Promise's future was already taken"};
    }
    return Future<T>{keeper_->state};
  }

  /// Makes the future return `value`.
  template <std::convertible_to<T> U = T>
  bool set_value(U&& value) const {
    return settle([&](detail::FutureState<T>& state) {
      state.outcome.emplace(std::in_place, std::forward<U>(value));
    });
  }

  /// The same for a `Promise<void>`.
  bool set_value() const
    requires std::is_void_v<T>
  {
    return settle([](detail::FutureState<T>& state) { state.outcome.emplace(); });
  }

  /// Makes the future return `error`, which is of any kind that a Result takes.
  template <detail::ErrorLike E>
  bool set_error(E error) const {
    return settle([&](detail::FutureState<T>& state) { state.outcome.emplace(unexpect, error); });
  }

  /// Makes the future rethrow `exception`.
  bool set_exception(std::exception_ptr exception) const {
    return settle([&](detail::FutureState<T>& state) { state.exception = std::move(exception); });
  }

 private:
  // Shared by the promise's copies alone, so its end is theirs.
  struct Keeper {
    Keeper() = default;
    Keeper(const Keeper&) = delete;
    Keeper& operator=(const Keeper&) = delete;
    ~Keeper() {
      if (!state->claimed) detail::announce(std::move(state));
    }

    std::shared_ptr<detail::FutureState<T>> state = std::make_shared<detail::FutureState<T>>();
  };

  template <class Write>
  bool settle(Write write) const {
    if (!keeper_ || keeper_->state->claimed.exchange(true)) return false;
    auto kept = keeper_->state;  // whoever is woken may destroy this promise
    detail::FutureState<T>& state = *kept;
    try {
      write(state);
    } catch (...) {
      state.exception = std::current_exception();
    }
    detail::announce(std::move(kept));
    return true;
  }

  std::shared_ptr<Keeper> keeper_;
};

}  // namespace hearth
