/// @file
/// Boost.Asio's asynchronous operations, called from a fiber. Needs Boost's headers.
#pragma once

#include <boost/asio/async_result.hpp>
#include <boost/version.hpp>
#include <functional>
#include <hearth/adapters/asio_executor.hpp>
#include <hearth/adapters/detail/asio_operation.hpp>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <variant>

#if BOOST_VERSION < 107700
#include <hearth/adapters/detail/asio_io_object.hpp>
#endif

namespace hearth {

namespace detail {

struct AsioAccess;

template <class Executor>
bool is_held_by_caller(const Executor& executor) noexcept {
  if constexpr (std::is_same_v<Executor, AsioExecutor>) {
    return executor.is_held_by_caller();
  } else if constexpr (std::is_same_v<Executor, boost::asio::any_io_executor>) {
    return executor.target_type() == typeid(AsioExecutor) &&
           executor.template target<AsioExecutor>()->is_held_by_caller();
  } else {
    return false;
  }
}

}  // namespace detail

/// A completion token with which a call suspends its fiber, or blocks its plain thread, and returns
/// a Result. Some other thread must be running the operation's `io_context`.
///
///     hearth::Result<std::size_t> n = socket.async_read_some(buffer, hearth::use_fiber);
///
/// A leading `error_code` among the handler's arguments is the Result's error, and a leading
/// `exception_ptr` is rethrown. The rest is its value: nothing, one, or a tuple. To have an error
/// and a count both, use `asio::redirect_error`. A handler that is destroyed without being called
/// gives `std::future_errc::broken_promise`.
///
/// A deadline or a cancellation is passed on as terminal cancellation. The call still waits for the
/// operation to end, and fails with `std::errc::timed_out` or `operation_canceled` if that was
/// aborted.
///
/// Before Boost 1.77 Asio can cancel only a whole I/O object, so that is done, and the object must
/// stay in place until the call returns. Another fiber's call that this aborts fails with
/// `std::errc::interrupted`. There `co_spawn`, and an operation that is not Asio's or Beast's own,
/// need cancelling().
template <class Executor = std::monostate>
class UseFiber {
 public:
  /// An interruption also calls `object.cancel()`, until the operation ends. That aborts the
  /// object's other operations too.
  template <class Object>
  [[nodiscard]] UseFiber cancelling(Object& object) const {
    UseFiber token = *this;
    token.cancel_ = &detail::cancel_asio_object<Object>;
    token.object_ = std::addressof(object);
    return token;
  }

  /// The operation starts, goes on and is cancelled on `strand`, rather than on the caller. Use the
  /// object's own if anything else uses it meanwhile, such as a second fiber or its own timer.
  /// Throws `std::logic_error` in a handler of that AsioExecutor::strand(), which would wait for
  /// itself, and needs no such call.
  template <class Strand>
  [[nodiscard]] UseFiber<Strand> on(Strand strand) const {
    if (detail::is_held_by_caller(strand)) {
      throw std::logic_error{
          "hearth: a handler would wait for its own strand; use plain use_fiber there"};
    }
    return UseFiber<Strand>{std::move(strand), cancel_, object_};
  }

  /// As hearth::use_fiber.
  constexpr UseFiber() = default;

 private:
  template <class>
  friend class UseFiber;
  friend struct detail::AsioAccess;

  UseFiber(Executor executor, void (*cancel)(void*), void* object)
      : executor_{std::move(executor)}, cancel_{cancel}, object_{object} {}

  Executor executor_{};
  void (*cancel_)(void*) = nullptr;
  void* object_ = nullptr;
};

/// The token, as it is usually written.
inline constexpr UseFiber<> use_fiber{};

/// @cond
struct detail::AsioAccess {
  template <class... Values, class Executor, class Start>
  static auto call(const UseFiber<Executor>& token, std::function<void()> cancel, Start start) {
    const auto make_executor = [&]([[maybe_unused]] const auto& steps) {
      if constexpr (std::is_same_v<Executor, std::monostate>) {
        return WaitersExecutor{steps};
      } else {
        return token.executor_;
      }
    };
    if (token.cancel_ != nullptr) cancel = std::bind_front(token.cancel_, token.object_);
    return detail::await_asio<Values...>(make_executor, cancel, std::move(start));
  }
};
/// @endcond

}  // namespace hearth

/// @cond
template <class Executor, class... Values>
class boost::asio::async_result<hearth::UseFiber<Executor>, void(Values...)> {
 public:
  using return_type = hearth::detail::AsioOperation<std::decay_t<Values>...>::Outcome;

  template <class Initiation, class... Arguments>
  static return_type initiate(Initiation initiation, const hearth::UseFiber<Executor>& token,
                              Arguments... arguments) {
    const auto call = [&](std::function<void()> cancel) {
      return hearth::detail::AsioAccess::call<std::decay_t<Values>...>(
          token, std::move(cancel),
          [begin = std::move(initiation), ... held = std::move(arguments)](auto handler) mutable {
            // Asio's own call is in a system header, where Beast's passing 0 for a size is no
            // warning.
            std::invoke(std::move(begin), std::move(handler), std::move(held)...);
          });
    };
#if BOOST_VERSION < 107700
    const hearth::detail::AsioObjectCall on_object{
        hearth::detail::find_io_object(initiation, arguments...)};
    return on_object.explain(call(on_object.canceller()));
#else
    return call(nullptr);
#endif
  }
};
/// @endcond
