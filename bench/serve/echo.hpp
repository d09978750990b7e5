// What every server of `hearth-bench serve` does.
//
// A message is a body behind its length, in four bytes with the lowest first. The answer is the
// same message. A server is started as `PROGRAM serve-as NAME READING`, on the CPUs that it may
// use, with a listening socket as descriptor 3. It ends when its standard input does.
#pragma once

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace bench::serve {

inline constexpr const char* server_command = "serve-as";
inline constexpr int listener_fd = 3;
inline constexpr std::size_t prefix_bytes = 4;
inline constexpr std::size_t longest_body = std::size_t{1} << 20U;

enum class Reading : std::uint8_t {
  roomy,  // whatever has come, and one write for all the messages that are whole
  exact,  // the length, and then the body, from the socket itself
};

inline constexpr auto reading_names = std::to_array<std::string_view>({"roomy", "exact"});

inline std::string_view name_of(Reading reading) noexcept {
  return reading_names[static_cast<unsigned>(reading)];
}

// With its prefix, at which `bytes` must begin.
inline std::size_t message_size(std::span<const std::byte> bytes) noexcept {
  const std::size_t body =
      boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(bytes.data()));
  return prefix_bytes + std::min(body, longest_body);
}

// The buffer of a roomy read.
class Inbox {
 public:
  std::span<std::byte> room() {
    if (filled_ == bytes_.size()) bytes_.resize(2 * filled_);
    return std::span{bytes_}.subspan(filled_);
  }

  // After `count` bytes were read into room(): the messages that are whole.
  std::span<const std::byte> add(std::size_t count) noexcept {
    filled_ += count;
    for (std::span rest = std::span{bytes_}.first(filled_).subspan(whole_);
         rest.size() >= prefix_bytes && rest.size() >= message_size(rest);
         rest = rest.subspan(message_size(rest))) {
      whole_ += message_size(rest);
    }
    return std::span{bytes_}.first(whole_);
  }

  // Once those have been answered.
  void drop_whole() noexcept {
    if (whole_ != 0)
      std::ranges::copy(std::span{bytes_}.first(filled_).subspan(whole_), bytes_.begin());
    filled_ -= std::exchange(whole_, 0);
  }

 private:
  std::vector<std::byte> bytes_ = std::vector<std::byte>(4096);
  std::size_t filled_ = 0;
  std::size_t whole_ = 0;
};

// Each of these serves one connection, on a fiber or on a thread, and calls `work` before a write.
void answer_roomy(auto& stream, auto work) {
  for (Inbox inbox;; inbox.drop_whole()) {
    const std::size_t count = stream.read(inbox.room()).value_or(0);
    if (count == 0) return;
    const std::span<const std::byte> whole = inbox.add(count);
    if (whole.empty()) continue;
    work();
    if (!stream.write_all(whole)) return;
  }
}

void answer_exact(auto& stream, auto work) {
  for (std::vector<std::byte> bytes(4096);
       stream.read_exact(std::span{bytes}.first(prefix_bytes));) {
    const std::size_t size = message_size(bytes);
    if (size > bytes.size()) bytes.resize(size);
    const std::span message = std::span{bytes}.first(size);
    if (!stream.read_exact(message.subspan(prefix_bytes))) return;
    work();
    if (!stream.write_all(message)) return;
  }
}

}  // namespace bench::serve
