// A server of short lines with a thread for each connection, on plain blocking calls.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>

#include "os/fd.hpp"

namespace line_server {

using hearth::detail::os::Fd;
using Answer = std::function<std::string(std::string_view)>;

inline constexpr std::size_t longest_line = 64;

inline void converse(const Fd& client, const Answer& answer) {
  std::string input;
  for (std::array<char, longest_line> buffer{};;) {
    const long count = ::recv(client.get(), buffer.data(), buffer.size() - input.size(), 0);
    if (count <= 0) return;
    input.append(buffer.data(), static_cast<std::size_t>(count));
    for (std::size_t end = 0; (end = input.find('\n')) != std::string::npos;
         input.erase(0, end + 1)) {
      const std::string reply = answer(std::string_view{input}.substr(0, end));
      if (::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL) < 0) return;
    }
  }
}

inline Fd listen_on(std::size_t port) {
  Fd listener{::socket(AF_INET, SOCK_STREAM, 0)};
  if (listener.get() < 0) throw std::system_error{errno, std::generic_category(), "socket"};
  const int on = 1;
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in at{AF_INET, htons(static_cast<in_port_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
  if (::bind(listener.get(), reinterpret_cast<const sockaddr*>(&at), sizeof at) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    throw std::system_error{errno, std::generic_category(), "cannot listen"};
  }
  return listener;
}

[[noreturn]] inline void serve_on_threads(std::size_t port, const Answer& answer) {
  for (const Fd listener = listen_on(port);;) {
    std::thread{converse, Fd{::accept(listener.get(), nullptr, nullptr)}, std::cref(answer)}
        .detach();
  }
}

}  // namespace line_server
