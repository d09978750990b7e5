// Switching stacks, on Boost.Context's fcontext.
#pragma once

#include <cxxabi.h>

#include <boost/context/detail/fcontext.hpp>
#include <utility>

#include "fiber/sanitizers.hpp"
#include "fiber/stack.hpp"
#include "os/float_mode.hpp"

namespace hearth::detail {

using SavedContext = boost::context::detail::fcontext_t;
using Transfer = boost::context::detail::transfer_t;

// Calls `entry(argument)` with the stack pointer at `top`.
extern "C" void* hearth_call(void* argument, void* (*entry)(void*), void* top);

#if defined(__x86_64__) || defined(__aarch64__)
inline constexpr bool can_call_on_stack = true;
#else
inline constexpr bool can_call_on_stack = false;
#endif

#ifdef __x86_64__
extern "C" [[gnu::visibility("hidden")]] Transfer hearth_jump(
    SavedContext to, void* message,
    Transfer (*jump)(SavedContext, void*) = &boost::context::detail::jump_fcontext);
#else
inline Transfer hearth_jump(SavedContext to, void* message) {
  const os::FloatMode mine;  // which Boost keeps only on x86
  const Transfer back = boost::context::detail::jump_fcontext(to, message);
  mine.apply();
  return back;
}
#endif

// The Itanium ABI's __cxa_eh_globals. It is per thread, but describes the running stack: a fiber
// that waits in a catch block or a destructor takes it along.
struct Exceptions {
  static Exceptions& of_this_thread() noexcept;

  void* caught = nullptr;
  unsigned uncaught = 0;
};

// Performs one thread's switches. Each carries a message, since the code that resumes may be on
// another thread than before, and must not use anything that it knew of the old one.
class Switcher {
 public:
  // On the thread that will use it.
  Switcher() noexcept;

  // The thread's own stack.
  [[nodiscard]] const Stack& thread_stack() const noexcept { return thread_stack_; }

  // Prepares `stack` to run `entry`, which must begin by calling arrive().
  static SavedContext prepare(Stack& stack, void (*entry)(Transfer)) noexcept {
    if (sanitizers::has_tsan()) [[unlikely]] {
      stack.tsan_fiber = __tsan_create_fiber(0);
    }
    return boost::context::detail::make_fcontext(stack.low + stack.bytes, stack.bytes, entry);
  }

  // For a stack whose last switch away was final.
  static void retire(Stack& stack) noexcept {
    if (sanitizers::has_tsan()) [[unlikely]] {
      __tsan_destroy_fiber(stack.tsan_fiber);
    }
    sanitizers::unpoison(stack.low, stack.bytes);  // its frames never returned
  }

  static void arrive() noexcept {
    if (sanitizers::has_asan()) [[unlikely]] {
      __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
    }
  }

  // `Message::switcher` is the switcher of the thread that resumes the caller.
  template <class Message>
  [[gnu::always_inline]] Transfer jump(SavedContext to, const Stack& stack, Message& message,
                                       bool final) noexcept {
    const Exceptions mine = std::exchange(*exceptions_, {});
    const Transfer back =
        sanitized_ ? sanitized_jump(to, stack, &message, final) : hearth_jump(to, &message);
    *static_cast<Message*>(back.data)->switcher.exceptions_ = mine;
    return back;
  }

  // Runs `entry(&message)` on the unused stack `to`, as an ordinary call that may switch away and
  // be resumed on any thread. Calls and returns stay paired, so none is mispredicted. It returns
  // the message of the thread that it ends on.
  template <class Message>
  [[gnu::always_inline]] Message& call(Stack& to, const Stack& from, Message& message,
                                       void* (*entry)(void*)) noexcept {
    const Exceptions mine = std::exchange(*exceptions_, {});
    auto& back =
        *static_cast<Message*>(sanitized_ ? sanitized_call(to, from, &message, entry)
                                          : hearth_call(&message, entry, to.low + to.bytes));
    *back.switcher.exceptions_ = mine;
    return back;
  }

 private:
  static Transfer sanitized_jump(SavedContext to, const Stack& stack, void* message,
                                 bool final) noexcept;

  static void* sanitized_call(Stack& to, const Stack& from, void* message,
                              void* (*entry)(void*)) noexcept;

  Exceptions* exceptions_;
  bool sanitized_;
  Stack thread_stack_;
};

}  // namespace hearth::detail
