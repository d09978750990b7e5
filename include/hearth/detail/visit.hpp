// One visit to a home, as the scheduler keeps it on the visitor's stack.
#pragma once

#include <cstdint>

namespace hearth::detail {

struct Stay {
  bool is_timed = false;
  std::uint16_t before = 0;  // the worker on which the previous visit ended
  std::uint32_t began = 0;   // by its fiber's run time
};

}  // namespace hearth::detail
