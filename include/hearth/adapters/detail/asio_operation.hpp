// One of Asio's asynchronous operations, from its start to its Result.
#pragma once

#include <algorithm>
#include <atomic>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/post.hpp>
#include <boost/system/system_error.hpp>
#include <boost/version.hpp>
#include <chrono>
#include <exception>
#include <functional>
#include <future>
#include <hearth/adapters/detail/asio_steps.hpp>
#include <hearth/deadline.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#if BOOST_VERSION >= 107700
#include <boost/asio/cancellation_signal.hpp>
#endif

namespace hearth::detail {

// --- From a handler's arguments to a Result ---

inline Result<void> asio_result() { return {}; }

template <class T>
Result<T> asio_result(T value) {
  return Result<T>{std::in_place, std::move(value)};
}

template <class A, class B, class... More>
Result<std::tuple<A, B, More...>> asio_result(A first, B second, More... more) {
  return std::tuple<A, B, More...>{std::move(first), std::move(second), std::move(more)...};
}

// `cause` is why the caller cancelled the operation, if it did.
template <class... Values>
auto asio_outcome(std::errc /*cause*/, Values... values) {
  return detail::asio_result(std::move(values)...);
}

template <class... Values>
auto asio_outcome(std::errc cause, boost::system::error_code error, Values... values)
    -> decltype(detail::asio_result(std::move(values)...)) {
  if (!error) return detail::asio_result(std::move(values)...);
  if (cause != no_error && error == boost::asio::error::operation_aborted) return {unexpect, cause};
  return {unexpect, std::error_code{error}};
}

template <class... Values>
auto asio_outcome(std::errc cause, std::exception_ptr exception, Values... values)
    -> decltype(detail::asio_result(std::move(values)...)) try {
  if (exception) std::rethrow_exception(std::move(exception));
  return detail::asio_result(std::move(values)...);
} catch (const boost::system::system_error& error) {
  if (cause == no_error || error.code() != boost::asio::error::operation_aborted) throw;
  return {unexpect, cause};
}

// --- The operation ---

// Shared by the caller and the handler. All but the channel and `is_over` is used on the handler's
// executor, and then by the caller once the channel is closed.
template <class... Values>
struct AsioOperation {
  using Outcome = decltype(detail::asio_outcome(no_error, std::declval<Values>()...));

  void end() noexcept {
    is_over = true;
    steps.close();
  }

  // Until the operation ends or the caller is interrupted. An exception cannot end the wait, since
  // the operation may still be using the caller's buffers.
  std::error_code run_steps() {
    for (;;) {
      Result<AsioStep> step = steps.recv();
      if (!step) return step.error();
      try {
        (*step)();
      } catch (...) {
        exception = std::current_exception();
      }
    }
  }

  AsioSteps steps{unbounded};
  std::atomic<bool> is_over{false};
  std::optional<std::tuple<Values...>> values;
  std::exception_ptr exception;
#if BOOST_VERSION >= 107700
  boost::asio::cancellation_signal signal;
#endif
};

template <class Executor, class... Values>
class AsioHandler {
 public:
  using Operation = AsioOperation<Values...>;
  using executor_type = Executor;

  // The operation also ends with the last copy of its handler, as when an io_context is destroyed.
  AsioHandler(const std::shared_ptr<Operation>& operation, Executor executor)
      : operation_{operation.get(), [operation](Operation* ended) { ended->end(); }},
        executor_{std::move(executor)} {}

  void operator()(Values... values) const {
    operation_->values.emplace(std::move(values)...);
    operation_->end();
  }

  [[nodiscard]] Executor get_executor() const noexcept { return executor_; }

#if BOOST_VERSION >= 107700
  using cancellation_slot_type = boost::asio::cancellation_slot;
  [[nodiscard]] cancellation_slot_type get_cancellation_slot() const noexcept {
    return operation_->signal.slot();
  }
#endif

 private:
  std::shared_ptr<Operation> operation_;
  Executor executor_;
};

template <class Object>
void cancel_asio_object(void* object) try {
  static_cast<Object*>(object)->cancel();
} catch (const boost::system::system_error&) {  // NOLINT(bugprone-empty-catch): it is closed
}

// An object's cancel() misses a composed operation that is between two steps, so it is repeated.
template <class Operation, class Executor>
void cancel_and_wait(const std::shared_ptr<Operation>& operation, const Executor& executor,
                     const std::function<void()>& cancel_object) {
  const Shield shield;
#if BOOST_VERSION >= 107700
  boost::asio::post(executor, [operation] {
    if (!operation->is_over) operation->signal.emit(boost::asio::cancellation_type::terminal);
  });
#endif
  for (Duration pause = std::chrono::milliseconds{1}; cancel_object && !operation->is_over;
       pause = std::min<Duration>(2 * pause, std::chrono::seconds{1})) {
    boost::asio::post(executor, [operation, cancel_object] {
      if (!operation->is_over) cancel_object();
    });
    const Deadline again{pause};
    operation->run_steps();
  }
  operation->run_steps();
}

template <class... Values, class MakeExecutor, class Start>
auto await_asio(MakeExecutor make_executor, const std::function<void()>& cancel_object, Start start)
    -> AsioOperation<Values...>::Outcome {
  GiveWayAfter fairness;
  std::errc cause = interruption();
  if (cause != no_error) return {unexpect, cause};
  fairness.call_blocked();
  const auto operation = std::make_shared<AsioOperation<Values...>>();
  const auto executor = make_executor(std::shared_ptr<AsioSteps>{operation, &operation->steps});
  auto begin = [operation, start = std::move(start),
                handler = AsioHandler<std::remove_const_t<decltype(executor)>, Values...>{
                    operation, executor}]() mutable {
    try {
      start(decltype(handler){handler});
    } catch (...) {
      operation->exception = std::current_exception();
    }
  };
  boost::asio::dispatch(executor, std::move(begin));

  if (operation->run_steps() != std::errc::broken_pipe) {
    cause = interruption();
    detail::cancel_and_wait(operation, executor, cancel_object);
  }
  if (operation->exception) std::rethrow_exception(operation->exception);
  if (!operation->values) return {unexpect, std::future_errc::broken_promise};
  return std::apply(
      [cause](Values&... values) { return detail::asio_outcome(cause, std::move(values)...); },
      *operation->values);
}

}  // namespace hearth::detail
