// The servers that hearth-bench itself can be. echo.hpp says how they are started.
#pragma once

#include <unistd.h>

#include <cstdlib>

#include "serve/echo.hpp"

namespace bench::serve {

// Answers each byte on its standard input, which is a socket, with its hearth::Stats.
[[noreturn]] void serve_on_hearth(Reading reading);

[[noreturn]] void serve_on_threads(Reading reading);
[[noreturn]] void serve_on_bare_epoll();

[[noreturn]] inline void run_until_input_ends() {
  for (char ignored = 0; ::read(STDIN_FILENO, &ignored, 1) > 0;) {
  }
  std::_Exit(0);
}

}  // namespace bench::serve
