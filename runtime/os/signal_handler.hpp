// Standing in front of the program's own signal handlers.
#pragma once

#include <csignal>

namespace hearth::detail::os {

using SignalHandler = void (*)(int, siginfo_t*, void*);

// `earlier` is filled in before `handler` can run, so that the handler may read it.
inline void install_handler(int number, SignalHandler handler, struct sigaction& earlier) noexcept {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  ::sigaction(number, nullptr, &earlier);
  ::sigaction(number, &action, nullptr);
}

// For a handler that has been given somebody else's fault.
inline void pass_fault_on(const struct sigaction& earlier, int number, siginfo_t* fault,
                          void* context) noexcept {
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    ::sigaction(number, &earlier, nullptr);  // a fault repeats when the handler returns
    if (fault->si_code <= 0) static_cast<void>(std::raise(number));
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(number, fault, context);
  } else {
    earlier.sa_handler(number);
  }
}

// Handles a signal until the end of the block. A handler that the program installs meanwhile stays.
class BorrowedSignal {
 public:
  BorrowedSignal(int number, SignalHandler handler, struct sigaction& earlier) noexcept
      : number_{number}, handler_{handler}, earlier_{earlier} {
    install_handler(number, handler, earlier);
  }
  BorrowedSignal(const BorrowedSignal&) = delete;
  BorrowedSignal& operator=(const BorrowedSignal&) = delete;
  ~BorrowedSignal() {
    struct sigaction present{};
    ::sigaction(number_, nullptr, &present);
    if (present.sa_sigaction == handler_) ::sigaction(number_, &earlier_, nullptr);
  }

 private:
  int number_;
  SignalHandler handler_;
  const struct sigaction& earlier_;
};

}  // namespace hearth::detail::os
