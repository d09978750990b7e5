// Reading the return addresses on a stack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "fiber/fiber.hpp"

namespace hearth::detail {

// A fiber that runs as a call has its callers' frames beyond its own, each on its own stack.
class Frames {
 public:
  // The calling stack's. It allocates nothing, so a signal handler may call it, unless that
  // has interrupted the unwinder, which takes a lock in a static program or beside a JIT compiler.
  void capture() noexcept;

  // Those of a fiber that has switched away, and that the caller keeps from running.
  void capture(const Fiber& suspended);

  // The innermost that lie on `stack`.
  [[nodiscard]] std::vector<const void*> on(const Stack& stack) const;

  // Whether one has this canonical frame address.
  [[nodiscard]] bool include(const void* frame) const noexcept;

 private:
  struct Frame {
    std::uintptr_t code;
    std::uintptr_t data;
  };

  std::array<Frame, 1024> frames_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

}  // namespace hearth::detail
