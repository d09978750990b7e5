// The example's protocol. Each message is a frame: a 32-bit length, then that many bytes.
//
// A request is a list of 16-bit keys. The server counts how often each key has been sent on this
// connection, and answers with a 32-bit count for each, this use included. Integers are big-endian.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <hearth/hearth.hpp>
#include <span>
#include <vector>

namespace rpc {

using Bytes = std::vector<std::byte>;

inline constexpr std::size_t length_bytes = 4;
inline constexpr std::size_t key_bytes = 2;
inline constexpr std::size_t count_bytes = 4;
inline constexpr std::size_t max_request = std::size_t{64} * 1024;
inline constexpr std::size_t max_response = max_request / key_bytes * count_bytes;

inline std::uint32_t decode(std::span<const std::byte> bytes) {
  std::uint32_t value = 0;
  for (const std::byte byte : bytes) value = (value << 8U) | std::to_integer<std::uint32_t>(byte);
  return value;
}

inline void append(Bytes& bytes, std::size_t value, std::size_t width) {
  while (width-- > 0) bytes.push_back(static_cast<std::byte>(value >> (8 * width)));
}

// Reads frames through a buffer, so that a small one takes a single read.
class FrameReader {
 public:
  FrameReader(hearth::TcpStream& stream, std::size_t limit) : stream_{stream}, limit_{limit} {}

  // The next frame's contents, valid until the next call. Fails with `broken_pipe` if the peer has
  // closed between frames, `bad_message` if within one, and `message_size` past the limit.
  hearth::Result<std::span<const std::byte>> next() {
    if (const auto header = fill(length_bytes); !header) return header.error();
    const std::size_t length = decode(unread_.first(length_bytes));
    if (length > limit_) return std::errc::message_size;
    if (const auto body = fill(length_bytes + length); !body) return body.error();
    const std::span<const std::byte> frame = unread_.subspan(length_bytes, length);
    unread_ = unread_.subspan(length_bytes + length);
    return frame;
  }

 private:
  hearth::Result<void> fill(std::size_t wanted) {
    if (unread_.size() >= wanted) return {};
    std::size_t size = unread_.size();
    if (unread_.data() != buffer_.data()) std::ranges::copy(unread_, buffer_.begin());
    if (buffer_.size() <= wanted) buffer_.resize(wanted + 1);
    while (size < wanted) {
      const hearth::Result<std::size_t> count = stream_.read(std::span{buffer_}.subspan(size));
      if (!count) return count.error();
      if (*count == 0) return size == 0 ? std::errc::broken_pipe : std::errc::bad_message;
      size += *count;
    }
    unread_ = std::span{buffer_}.first(size);
    return {};
  }

  hearth::TcpStream& stream_;
  std::size_t limit_;
  Bytes buffer_ = Bytes(4096);
  std::span<const std::byte> unread_;
};

}  // namespace rpc
