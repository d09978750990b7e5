// Pauses between tries at something that another thread holds for a few instructions.
#pragma once

#include <cerrno>
#include <chrono>
#include <thread>

#include "os/cpu.hpp"

namespace hearth::detail::os {

class Backoff {
 public:
  // One that outlasts the spins has lost its CPU, perhaps to this thread.
  void pause() noexcept {
    if (++tries_ < spins) return relax();
    const int callers_error = errno;
    std::this_thread::sleep_for(std::chrono::microseconds{20});
    errno = callers_error;
  }

 private:
  static constexpr unsigned spins = 512;

  unsigned tries_ = 0;
};

}  // namespace hearth::detail::os
