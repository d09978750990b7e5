/// @file
/// Regular files. A short read from the page cache is made at once. Other reads, opens, writes
/// and syncs run on a helper thread, of which files have up to 64 to themselves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <hearth/stream.hpp>
#include <span>

namespace hearth {

/// An open file. Calls from different fibers proceed side by side. A deadline or a cancellation
/// ends a call only if the kernel has yet to start on it, and close() waits for those under way.
class File : public Handle {
 public:
  /// Closed.
  File() = default;

  /// What open() allows, and what it does to the file.
  enum class Mode : std::uint8_t {
    read,            ///< read a file that exists
    update,          ///< read and write a file that exists
    open_or_create,  ///< read and write, creating the file if need be
    truncate,        ///< the same, and empty it
    create_new,      ///< read and write a file that must not exist yet
  };

  /// A new file gets `permissions`, less the umask.
  [[nodiscard]] static Result<File> open(
      const std::filesystem::path& path, Mode mode = Mode::read,
      std::filesystem::perms permissions = std::filesystem::perms{0666});

  /// Takes over an open file. On failure the descriptor is still the caller's.
  [[nodiscard]] static Result<File> adopt(int descriptor);

  /// Reads some bytes from `offset`. Returns 0 at the end of the file.
  [[nodiscard]] Result<std::size_t> read_at(std::uint64_t offset, std::span<std::byte> buffer);

  /// Writes all of `data` at `offset`. After a failure some may be written; repeating the call is
  /// safe.
  [[nodiscard]] Result<void> write_all_at(std::uint64_t offset, std::span<const std::byte> data);

  /// Waits until what has been written is on the device, as `fsync` does.
  [[nodiscard]] Result<void> sync();

  /// The length in bytes.
  [[nodiscard]] Result<std::uint64_t> size();
};

}  // namespace hearth
