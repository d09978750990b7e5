// What streams need of a file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hearth/file.hpp>

#include "io/result.hpp"

namespace hearth::detail {

// Copying this much from the page cache takes about as long as handing the call to a thread does.
inline constexpr std::size_t longest_inline_read = std::size_t{256} << 10U;

// One sendfile() to a non-blocking descriptor, off the worker. It raises no SIGPIPE.
IoResult send_part(const File& file, std::uint64_t offset, std::size_t count, int to) noexcept;

}  // namespace hearth::detail
