// What a descriptor must put right in the world outside as it closes. Few have any.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>
#include <string>

#include "io/socket/closed_addresses.hpp"
#include "os/fork_detector.hpp"

namespace hearth::detail {

class Provenance {
 public:
  // It was a caller's, and others may share its flags. It was found so, and hearth has `changed`
  // that or not.
  void note_adopted(bool found_nonblocking, bool changed) noexcept;

  // It has just made the socket file at `path`.
  void note_created(std::string path) noexcept;
  void note_bound(AddressHash address) noexcept { address_ = address; }

  // Before a call that only O_NONBLOCK keeps from blocking. If another holder set that flag, or
  // a parent process did, it may since have been put back.
  void insist_on_nonblocking(int fd) noexcept;

  [[nodiscard]] bool was_found_nonblocking() const noexcept { return found_nonblocking_; }

  // `is_kept` if the descriptor stays open, for a caller to own.
  void before_close(int fd, bool is_kept) noexcept;

 private:
  // By a forked child, which leaves the flags to its parent.
  [[nodiscard]] bool is_inherited() const noexcept;

  os::ForkDetector fork_detector_;
  std::atomic<bool> found_nonblocking_{false};
  std::atomic<bool> changed_flags_{false};
  std::optional<AddressHash> address_;
  std::string path_;
  dev_t device_{};
  ino_t inode_{};
};

}  // namespace hearth::detail
