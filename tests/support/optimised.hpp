// Code that the optimiser has seen, as it sees the library's. The tests are compiled without it.
#pragma once

#include <array>
#include <functional>

namespace hearth::test {

// The runtime's own view of the calling thread.
struct ThreadState {
  const void* worker;
  int error;
};

// Reads it before and after `step` in one function, where a compiler could keep an address.
std::array<ThreadState, 2> state_around(const std::function<void()>& step);

}  // namespace hearth::test
