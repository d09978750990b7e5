// Tells hearth's own threads from the program's, which hearth::threads runs as fibers.
#pragma once

#include <utility>

namespace hearth::detail::os {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): libc's calls bring no context
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool is_own_thread = false;

// A thread of the program counts as one of hearth's for the length of this block.
class StartingOwnThreads {
 public:
  StartingOwnThreads() = default;
  StartingOwnThreads(const StartingOwnThreads&) = delete;
  StartingOwnThreads& operator=(const StartingOwnThreads&) = delete;
  ~StartingOwnThreads() { flag_ = before_; }

 private:
  bool& flag_ = is_own_thread;
  bool before_ = std::exchange(flag_, true);
};

}  // namespace hearth::detail::os
