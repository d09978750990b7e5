// What the example servers share: their flags, their listener, and how they stop.
#pragma once

#include <chrono>
#include <csignal>
#include <cstddef>
#include <exception>
#include <functional>
#include <hearth/hearth.hpp>
#include <memory>
#include <optional>
#include <string>

#include "common/command_line.hpp"

namespace example {

struct Service {
  void add_flags(CommandLine& flags);

  // Listens, and prints where. Throws std::system_error.
  [[nodiscard]] hearth::TcpListener listen() const;

  [[nodiscard]] hearth::ServerOptions server_options() const;

  // Calls `handler` for each connection, until SIGINT or SIGTERM.
  void serve(hearth::Runtime& runtime,
             const std::function<void(hearth::Server&, hearth::TcpStream&)>& handler) const;

  // Waits for a request's first byte. False if the client leaves or idles, or the server stops.
  template <class Reader>
  bool next_request_comes(hearth::Server& server, Reader& reader) const {
    if (!reader.buffered().empty()) return !server.is_stopping();
    const hearth::Deadline limit{idle_time};
    return server.while_idle([&] { return reader.peek(1); }).has_value();
  }

  // Held while a request is served.
  using Ticket = std::optional<hearth::Admission::Ticket>;

  // Fails if the request is to be refused.
  [[nodiscard]] hearth::Result<Ticket> admit() const {
    if (!refuses) return Ticket{};
    return admission->enter().transform([](auto ticket) { return Ticket{std::move(ticket)}; });
  }

  std::size_t port = 0;
  std::string host = "127.0.0.1";
  std::size_t max_connections = 4096;
  std::chrono::milliseconds idle_time{60'000};
  std::chrono::milliseconds request_time{10'000};
  std::chrono::milliseconds grace{5'000};
  bool refuses = true;
  std::unique_ptr<hearth::Admission> admission = std::make_unique<hearth::Admission>();
};

// SIGUSR1 prints every fiber. A stall of a second, or a stack overflow, names the one at fault.
inline hearth::Options runtime_options() {
  return {.stall_limit = std::chrono::seconds{1},
          .dump_signal = SIGUSR1,
          .report_stack_overflow = true};
}

// Throws std::invalid_argument, naming the flag, unless `address` is a host and a port.
void check_address(const std::string& flag, const std::string& address);

// Lets this process open as many descriptors as the system allows it.
void raise_descriptor_limit() noexcept;

// Prints why a program ends, and returns its exit status.
int complain(const char* program, const std::exception& error);

}  // namespace example
