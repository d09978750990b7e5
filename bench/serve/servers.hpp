// The servers that hearth-bench itself can be. echo.hpp says how they are started.
#pragma once

#include <unistd.h>

#include <cstdlib>

#include "common/data.hpp"
#include "serve/echo.hpp"

namespace bench::serve {

// Throws std::invalid_argument.
Reading parse_reading(std::string_view given);

// The setting of a server's environment that gives it work to do before each answer.
std::string plan_variable(const DataPlan& plan);

// hearth's server answers each byte on its standard input, which is a socket, with its Stats.
[[noreturn]] void serve_as(std::string_view name, Reading reading);
[[noreturn]] void serve_on_bare_epoll();

[[noreturn]] inline void run_until_input_ends() {
  for (char ignored = 0; ::read(STDIN_FILENO, &ignored, 1) > 0;) {
  }
  std::_Exit(0);
}

}  // namespace bench::serve
