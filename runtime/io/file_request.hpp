// One operation on a regular file, which either back end can carry out.
#pragma once

#include <cstddef>
#include <cstdint>

#include "io/descriptor.hpp"

namespace hearth::detail {

struct FileRequest {
  enum class Kind : std::uint8_t { open, read, write, sync };

  // With the system call itself, which blocks.
  [[nodiscard]] IoResult perform() const noexcept;

  Kind kind;
  int fd = -1;
  const void* data = nullptr;  // the buffer, or the path
  unsigned size = 0;           // or the permissions of a new file
  std::uint64_t offset = 0;
  int open_flags = 0;
};

}  // namespace hearth::detail
