// Objects that must outlast exit(), during which fibers may run on.
#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace hearth::detail {

// The process's one T. It is made at the first call, and never destroyed.
template <class T>
T& lasting() noexcept {
  alignas(T) static std::array<std::byte, sizeof(T)> room;
  static T& object = *::new (room.data()) T;
  return object;
}

}  // namespace hearth::detail
