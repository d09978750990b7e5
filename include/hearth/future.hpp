/// @file
/// One value, passed from any thread to a fiber: how callback libraries plug in.
#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <exception>
#include <future>
#include <hearth/event.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace hearth {

template <class T>
class Promise;

namespace detail {

template <class T>
struct FutureState {
  Event ready;
  std::atomic<bool> claimed{false};  // by whoever supplies the outcome
  std::atomic<bool> has_future{false};
  std::optional<Result<T>> outcome;
  std::exception_ptr exception;
};

}  // namespace detail

/// The receiving end of a Promise.
template <class T>
class Future {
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
  /// setting one. After a deadline or a cancellation the future stays valid. Throws
  /// `std::logic_error` if it is not.
  [[nodiscard]] Result<T> get() { return take(state().ready.wait()); }

  /// The same, for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<T> get_for(std::chrono::duration<Rep, Period> span) {
    return take(state().ready.wait_for(span));
  }

  /// As get(), but fails with `std::errc::operation_would_block` instead of waiting. It may then
  /// give way, as this_fiber::maybe_yield() does.
  [[nodiscard]] Result<T> try_get() {
    if (state().ready.is_set()) return take({});
    detail::give_way();
    return {unexpect, std::errc::operation_would_block};
  }

  /// Whether the outcome has yet to be taken.
  [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }

 private:
  friend class Promise<T>;
  explicit Future(std::shared_ptr<detail::FutureState<T>> state) noexcept
      : state_{std::move(state)} {}

  detail::FutureState<T>& state() {
    if (!valid()) throw std::logic_error{"hearth: this Future is empty, or its outcome was taken"};
    return *state_;
  }

  Result<T> take(Result<void> waited) {
    if (!waited) return {unexpect, waited.error()};
    const auto taken = std::move(state_);
    if (taken->exception) std::rethrow_exception(std::exchange(taken->exception, nullptr));
    std::optional<Result<T>>& outcome = taken->outcome;
    if (!outcome) return {unexpect, std::future_errc::broken_promise};
    return std::move(*outcome);
  }

  std::shared_ptr<detail::FutureState<T>> state_;
};

/// Supplies a Future's outcome, from any thread and without ever blocking. Copies share one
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
    ~Keeper() { state->ready.set(); }

    std::shared_ptr<detail::FutureState<T>> state = std::make_shared<detail::FutureState<T>>();
  };

  template <class Write>
  bool settle(Write write) const {
    if (!keeper_ || keeper_->state->claimed.exchange(true)) return false;
    detail::FutureState<T>& state = *keeper_->state;
    try {
      write(state);
    } catch (...) {
      state.exception = std::current_exception();
    }
    state.ready.set();
    return true;
  }

  std::shared_ptr<Keeper> keeper_;
};

}  // namespace hearth
