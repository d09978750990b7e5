/// @file
/// Cancellation to and from `std::stop_token`, if the standard library has that. libc++ has from
/// version 20, and before it with `-fexperimental-library`.
#pragma once

#include <version>

#ifdef __cpp_lib_jthread

#include <hearth/detail/cancellation.hpp>
#include <hearth/detail/lasting.hpp>
#include <hearth/fiber_local.hpp>
#include <stop_token>

namespace hearth {

/// Cancels the calling fiber if `token` is stopped before the end of the block, or already is. As
/// any cancellation, that is for good. Throws `std::logic_error` on a plain thread.
///
///     std::jthread thread{[&](std::stop_token token) {
///       runtime.run([&] { const hearth::CancelOnStop link{token}; serve(); });
///     }};
class CancelOnStop {
 public:
  /// Keep it on the fiber's stack.
  [[nodiscard]] explicit CancelOnStop(const std::stop_token& token)
      : callback_{token, Cancel{&detail::calling_fiber("hearth::CancelOnStop's constructor")}} {}

 private:
  struct Cancel {
    void operator()() const noexcept { detail::cancel_task(*fiber); }

    detail::Fiber* fiber;
  };

  std::stop_callback<Cancel> callback_;
};

namespace this_fiber {

/// A token that is stopped when this fiber is cancelled, even under a Shield, but not by a
/// deadline. It is how a library, a blocking() call or a thread hears of that. Its callbacks run on
/// the canceller, and must not wait; `try_` calls are safe there. The fiber may see its
/// cancellation a moment before the token does. Throws `std::logic_error` on a plain thread.
[[nodiscard]] inline std::stop_token stop_token() {
  struct Own {
    std::stop_token token;
  };
  detail::Fiber& fiber = detail::calling_fiber("this_fiber::stop_token()");
  std::stop_token& token = detail::lasting<FiberLocal<Own>>()->token;
  if (!token.stop_possible()) {
    const std::stop_source source;
    detail::on_cancellation(fiber, [stopper = source]() mutable { stopper.request_stop(); });
    token = source.get_token();
  }
  return token;
}

}  // namespace this_fiber
}  // namespace hearth

#endif
