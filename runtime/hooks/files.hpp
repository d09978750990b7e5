// What the hooks know of the file behind each descriptor number, and the closing of numbers.
//
// A call that waits in the kernel holds on to its file, whatever becomes of the number. One that
// waits on a worker holds nothing, so whoever closes the number first gives it a duplicate.
#pragma once

#include <array>
#include <cstdint>
#include <hearth/detail/list.hpp>
#include <hearth/detail/time.hpp>

#include "hooks/caller.hpp"

namespace hearth::detail {

enum class FileKind : std::uint8_t {
  unknown,
  other,   // of which nothing is served
  socket,  // of the Unix or the Internet domains
  pipe,
  eventfd,
  timer,
  epoll,
};

struct FileTraits {
  FileKind kind = FileKind::unknown;
  bool is_storage = false;
  bool is_stream = false;
  bool is_unix = false;
  bool is_seqpacket = false;
  bool has_low_water_mark = false;
  std::uint32_t closes = 0;            // of its number so far
  std::array<Duration, 2> timeouts{};  // by Direction, where zero is none
};

FileTraits traits_of(int fd) noexcept;

// Any descriptor of a socket changes its options for all, so all are then asked again.
void note_socket_option(int level, int name) noexcept;

// A read has found no input, with that count of edges. While the count stays the same, whatever
// comes will be announced by an edge, so a poll for it may wait without looking first.
void note_drained(int fd, std::uint32_t edges) noexcept;
bool is_drained(int fd, std::uint32_t edges) noexcept;

// A signalfd answers for whichever thread asks, and so does an epoll set that holds one. The second
// looks for those that were made before the process was patched.
void note_signalfd() noexcept;
void look_for_signalfd();
bool may_have_signalfd() noexcept;

// The flag is not remembered, since other processes may share it.
bool is_blocking(int fd) noexcept;

// Makes `call`, which closes that number or puts another file there.
long replace_number(int fd, const Call& call) noexcept;

// As close_range() with no flags, but sparing hearth's own descriptors.
long close_numbers(unsigned first, unsigned last) noexcept;

void forget_files_in_child() noexcept;

// A waiting call's hold on its file.
class FileUse {
 public:
  FileUse() = default;
  FileUse(const FileUse&) = delete;
  FileUse& operator=(const FileUse&) = delete;
  ~FileUse() {
    if (lock_ != nullptr) end();
  }

  // Fails if the number has been closed since those traits were read.
  bool begin(int fd, const FileTraits& traits) noexcept;
  [[nodiscard]] bool has_begun() const noexcept { return lock_ != nullptr; }
  [[nodiscard]] const FileTraits& traits() const noexcept { return traits_; }

  // Calls `use` with a number of the file, which stays that for as long. It must not wait.
  template <class Use>
  auto with_number(Use use) const noexcept {
    const QuietLock guard{*lock_};
    return use(fd_);
  }

  // For a call that continues on its kernel thread, where it waits with the number in the kernel's
  // hands.
  void hold() noexcept;

  // For the closer, under the lock.
  void duplicate() noexcept;

  ListLink<FileUse> link;

 private:
  void end() noexcept;

  SpinLock* lock_ = nullptr;
  int first_fd_ = -1;
  int fd_ = -1;
  FileTraits traits_;
};

}  // namespace hearth::detail
