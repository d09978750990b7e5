// The catalog example's handler with a thread for each connection, on plain blocking calls.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "catalog/catalog.hpp"
#include "common/service.hpp"
#include "os/fd.hpp"

namespace {

using hearth::detail::os::Fd;

void converse(const Fd& client, catalog::Catalog& products) {
  std::string input;
  for (std::array<char, catalog::max_request> buffer{};;) {
    const long count = ::recv(client.get(), buffer.data(), buffer.size() - input.size(), 0);
    if (count <= 0) return;
    input.append(buffer.data(), static_cast<std::size_t>(count));
    for (std::size_t end = 0; (end = input.find('\n')) != std::string::npos;
         input.erase(0, end + 1)) {
      const std::string reply = products.answer(std::string_view{input}.substr(0, end));
      if (::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL) < 0) return;
    }
  }
}

Fd listen_on(std::size_t port) {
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

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 0;
  catalog::Settings settings;
  example::CommandLine flags{"Serves the catalog with a thread for each connection."};
  flags.add("port", "the port to listen on", port, 1, 65535);
  settings.add_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::raise_descriptor_limit();

  const auto plainly = [](const auto& call) {
    call();
    return hearth::Result<void>{};
  };
  catalog::Catalog products{settings, plainly, plainly};
  for (const Fd listener = listen_on(port);;) {
    std::thread{converse, Fd{::accept(listener.get(), nullptr, nullptr)}, std::ref(products)}
        .detach();
  }
} catch (const std::exception& error) {
  return example::complain("catalog_threaded", error);
}
