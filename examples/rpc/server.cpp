// A length-prefixed RPC server with a fiber for each connection. A connection's counts are a local
// variable of its fiber, and stay in the cache of the worker that the fiber returns to.
#include <chrono>
#include <csignal>
#include <hearth/hearth.hpp>
#include <iostream>
#include <string>
#include <string_view>

#include "protocol.hpp"

namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_connections = 4096;
constexpr auto grace = 1s;
constexpr auto request_time_limit = 60s;

constexpr std::string_view usage = R"(usage: rpc_server [--port PORT | ADDRESS]

Counts keys for each connection; protocol.hpp describes the messages. Listens on 127.0.0.1:7700
unless told otherwise, and stops on SIGINT or SIGTERM, giving connections a second to finish.

Limits: 64 KiB a request, 4096 connections, and 60 s for a request to arrive and be answered.
)";

// Returns the fault that ended the connection, if any.
std::error_code answer_requests(hearth::TcpStream& stream) {
  std::vector<std::uint32_t> counts(std::size_t{1} << 16U);
  hearth::BufferedReader reader{stream, rpc::length_bytes + rpc::max_request};
  rpc::Bytes response;
  for (;;) {
    const hearth::Deadline limit{request_time_limit};
    const auto request = rpc::read_frame(reader);
    if (!request) return reader.buffered().empty() ? std::error_code{} : request.error();
    if (request->size() % rpc::key_bytes != 0) return make_error_code(std::errc::bad_message);

    response.clear();
    rpc::append(response, request->size() / rpc::key_bytes * rpc::count_bytes, rpc::length_bytes);
    for (std::size_t at = 0; at < request->size(); at += rpc::key_bytes) {
      const std::uint32_t key = rpc::decode(request->subspan(at, rpc::key_bytes));
      rpc::append(response, ++counts[key], rpc::count_bytes);
    }
    if (const auto sent = stream.write_all(response); !sent) return sent.error();
  }
}

void handle(hearth::TcpStream stream) {
  if (const std::error_code fault = answer_requests(stream)) {
    std::cerr << stream.peer_address().to_string() + ": " + fault.message() + "\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments{argv + 1, argv + argc};
  std::string address = "127.0.0.1:7700";
  if (arguments.size() == 2 && arguments[0] == "--port") {
    address = "127.0.0.1:" + arguments[1];
  } else if (arguments.size() == 1 && !arguments[0].starts_with('-')) {
    address = arguments[0];
  } else if (!arguments.empty()) {
    const bool asked = arguments[0] == "--help" || arguments[0] == "-h";
    (asked ? std::cout : std::cerr) << usage;
    return asked ? 0 : 2;
  }

  hearth::Signals stop = hearth::Signals::catching({SIGINT, SIGTERM}).value();
  hearth::Runtime runtime;
  hearth::Result<hearth::TcpListener> listener = hearth::TcpListener::bind(address);
  if (!listener) throw std::system_error{listener.error(), "cannot listen on " + address};
  std::cout << "listening on " << listener->local_address().to_string() << '\n'
            << runtime.describe() << '\n'
            << std::flush;

  hearth::Server server{{.max_connections = max_connections, .grace = grace}};
  const hearth::Task<void> stopper = runtime.spawn([&] {
    stop.wait();
    server.shutdown();
  });
  runtime.run([&] { return server.serve(*listener, handle); }).value();

  const hearth::Stats stats = runtime.stats();
  std::cout << stats.wakeups << " wakeups, of which " << stats.moved << " moved\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "rpc_server: " << error.what() << '\n';
  return 1;
}
