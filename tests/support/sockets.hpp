// Connections over loopback.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <hearth/hearth.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/fd.hpp"

namespace hearth::test {

struct Connection {
  Connection() {
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    near = TcpStream::connect(listener.local_address()).value();
    far = listener.accept().value();
  }

  TcpStream near;
  TcpStream far;
};

// Any port on a loopback address that only this process uses. On 127.0.0.1, another process may
// take a port as soon as a test has closed it.
inline std::string own_loopback() {
  const pid_t id = ::getpid();  // of at most 22 bits
  return "127." + std::to_string(64 + (id / 65536)) + "." + std::to_string(id / 256 % 256) + "." +
         std::to_string(id % 256) + ":0";
}

// These two never give way to a fiber.
inline detail::os::Fd connect_plainly(const Address& loopback) {
  const sockaddr_in to{AF_INET, htons(loopback.port()), {htonl(INADDR_LOOPBACK)}, {}};
  detail::os::Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0) std::abort();
  return socket;
}

inline void send_plainly(int socket, std::string_view text) {
  if (::send(socket, text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text)) std::abort();
}

inline std::span<const std::byte> bytes(std::string_view text) {
  return std::as_bytes(std::span{text});
}

template <class Stream>
Result<std::string> read_text(Stream& stream) {
  std::array<char, 256> buffer{};
  return stream.read(std::as_writable_bytes(std::span{buffer})).transform([&](std::size_t count) {
    return std::string{buffer.data(), count};
  });
}

// Has no period that a buffer size shares.
inline std::vector<std::byte> pattern(std::size_t size) {
  std::vector<std::byte> data(size);
  for (std::size_t i = 0; i < size; ++i) data[i] = static_cast<std::byte>(i % 251);
  return data;
}

template <class Stream>
std::vector<std::byte> read_to_end(Stream& stream) {
  std::vector<std::byte> all;
  std::vector<std::byte> buffer(65536);
  while (const std::size_t count = stream.read(buffer).value()) {
    all.insert(all.end(), buffer.data(), buffer.data() + count);
  }
  return all;
}

// More than loopback's buffers hold.
inline constexpr std::size_t too_much_to_buffer = std::size_t{16} << 20U;

}  // namespace hearth::test
