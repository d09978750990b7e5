// Tells a forked child from its parent, with no system call.
#pragma once

#include <atomic>

namespace hearth::detail::os {

// Differs from that of every ancestor of this process, and is never zero.
unsigned process_number() noexcept;

// Remembers the process in which its owner was made.
class ForkDetector {
 public:
  ForkDetector() noexcept;

  // Whether this is a child of that process, however it was forked.
  [[nodiscard]] bool has_forked() const noexcept {
    return current_->load(std::memory_order_relaxed) != number_;
  }

 private:
  const std::atomic<unsigned>* current_;
  unsigned number_;
};

}  // namespace hearth::detail::os
