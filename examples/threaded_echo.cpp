// An echo server with a thread for each connection. It knows nothing of hearth, and `./dev demo`
// measures it with and without hearth-run.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <iostream>
#include <system_error>
#include <thread>

#include "common/command_line.hpp"

namespace {

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error{errno, std::system_category(), what};
  return result;
}

void echo(int connection) {
  std::array<char, 16'384> buffer{};
  for (ssize_t size = 0; (size = ::recv(connection, buffer.data(), buffer.size(), 0)) > 0;) {
    const auto count = static_cast<std::size_t>(size);
    if (::send(connection, buffer.data(), count, MSG_NOSIGNAL) != size) break;
  }
  ::close(connection);
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 7007;
  example::CommandLine flags{"Sends back what it receives, with a thread for each connection."};
  flags.add("port", "the port to listen on, on loopback", port, 1, 65535);
  if (!flags.parse(argc, argv)) return 0;

  const int listener = checked(::socket(AF_INET, SOCK_STREAM, 0), "cannot make a socket");
  constexpr int on = 1;
  ::setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in address{
      AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
  checked(::bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "cannot use that port");
  checked(::listen(listener, SOMAXCONN), "cannot listen");
  for (;;)
    std::thread{echo, checked(::accept(listener, nullptr, nullptr), "cannot accept")}.detach();
} catch (const std::exception& error) {
  std::cerr << "threaded_echo: " << error.what() << '\n';
  return 1;
}
