// The example's protocol. Each message is a frame: a 32-bit length, then that many bytes.
//
// A request is a list of 16-bit keys. The server counts how often each key has been sent on this
// connection, and answers with a 32-bit count for each, this use included. Integers are big-endian.
// An overloaded server counts nothing, and answers with a single byte.
#pragma once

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
inline constexpr std::size_t refusal_bytes = 1;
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

// The next frame's contents, valid until the reader's next call. One past the reader's limit is
// refused as soon as its length is known.
template <class Source>
hearth::Result<std::span<const std::byte>> read_frame(hearth::BufferedReader<Source>& reader) {
  return reader.peek(length_bytes)
      .and_then([&](auto length) { return reader.read_exact(length_bytes + decode(length)); })
      .transform([](auto frame) { return frame.subspan(length_bytes); });
}

}  // namespace rpc
