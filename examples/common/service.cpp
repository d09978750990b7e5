#include "common/service.hpp"

#include <sys/resource.h>

#include <csignal>
#include <iostream>
#include <stdexcept>

namespace example {

void Service::add_flags(CommandLine& flags) {
  flags.add("port", "the port to listen on; 0 picks a free one", port, 0, 65535);
  flags.add("host", "the address to listen on", host);
  flags.add("max-connections", "further ones wait their turn", max_connections, 1, 1'000'000);
  flags.add("idle-ms", "how long a connection may go without a request", idle_time);
  flags.add("request-ms", "how long a request may take to arrive and be answered", request_time);
  flags.add("grace-ms", "how long requests may go on after SIGINT or SIGTERM", grace);
  flags.add("admission", "whether to refuse requests under overload", refuses);
}

hearth::TcpListener Service::listen() const {
  raise_descriptor_limit();
  const bool is_bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  const std::string address = (is_bare_ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
  hearth::Result<hearth::TcpListener> listener = hearth::TcpListener::bind(address);
  if (!listener) throw std::system_error{listener.error(), "cannot listen on " + address};
  std::cout << "listening on " << listener->local_address().to_string() << '\n' << std::flush;
  return std::move(*listener);
}

hearth::ServerOptions Service::server_options() const {
  const auto log = [](const std::exception_ptr& exception) {
    try {
      std::rethrow_exception(exception);
    } catch (const std::exception& error) {
      std::cerr << std::string{"a connection failed: "} + error.what() + "\n";
    }
  };
  return {.max_connections = max_connections, .grace = grace, .on_error = log};
}

void Service::serve(hearth::Runtime& runtime,
                    const std::function<void(hearth::Server&, hearth::TcpStream&)>& handler) const {
  hearth::Server server{server_options()};
  hearth::Signals signals = hearth::Signals::catching({SIGINT, SIGTERM}).value();
  const hearth::Task<void> stopper = runtime.spawn([&] {
    signals.wait();
    server.shutdown();
  });
  hearth::TcpListener listener = listen();
  std::cout << runtime.describe() << '\n' << std::flush;
  runtime.run([&] {
    const auto handle = [&](hearth::TcpStream stream) {
      handler(server, stream);
      stream.close_gracefully();
    };
    server.serve(listener, handle).value();
  });
}

void check_address(const std::string& flag, const std::string& address) {
  const std::error_code error = hearth::resolve(address).error();
  if (error != std::errc::invalid_argument) return;  // a name may come to exist later
  throw std::invalid_argument{flag + " is \"" + address + "\": " + error.message()};
}

void raise_descriptor_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

int complain(const char* program, const std::exception& error) {
  std::cerr << program << ": " << error.what() << '\n';
  return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
}

}  // namespace example
