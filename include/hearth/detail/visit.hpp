// One visit to a home, as the scheduler keeps it on the visitor's stack.
#pragma once

#include <cstdint>
#include <hearth/detail/time.hpp>

namespace hearth::detail {

struct Stay {
  bool gathered = false;
  bool is_timed = false;
  unsigned weight = 0;      // how many visits it stands for, if it is a regular sample
  std::uint32_t began = 0;  // by its fiber's run time
  std::uint64_t waits = 0;  // its fiber's ticket by then
  Duration hop{};
};

}  // namespace hearth::detail
