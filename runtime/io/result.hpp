// The outcome of a system call, and its public forms.
#pragma once

#include <cstddef>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>
#include <system_error>

namespace hearth::detail {

// A count, or minus an errno.
using IoResult = long;

constexpr IoResult failure(std::errc error) noexcept { return -static_cast<IoResult>(error); }
constexpr std::errc error_of(IoResult result) noexcept { return static_cast<std::errc>(-result); }

inline Result<void> status_of(IoResult result) noexcept {
  return result < 0 ? error_of(result) : no_error;
}

inline Result<std::size_t> size_of(IoResult result) noexcept {
  if (result < 0) return error_of(result);
  return static_cast<std::size_t>(result);
}

}  // namespace hearth::detail
