// A length-prefixed RPC server with a fiber for each connection. A connection's counts are a local
// variable of its fiber, and stay in the cache of the worker that the fiber returns to.
#include <hearth/hearth.hpp>
#include <iostream>
#include <string>

#include "common/service.hpp"
#include "rpc/protocol.hpp"

namespace {

constexpr const char* about =
    "Counts keys for each connection; protocol.hpp describes the messages.\n"
    "A request may have up to 64 KiB.";

void count_keys(std::span<const std::byte> keys, std::span<std::uint32_t> counts,
                rpc::Bytes& response) {
  rpc::append(response, keys.size() / rpc::key_bytes * rpc::count_bytes, rpc::length_bytes);
  for (std::size_t at = 0; at < keys.size(); at += rpc::key_bytes) {
    rpc::append(response, ++counts[rpc::decode(keys.subspan(at, rpc::key_bytes))],
                rpc::count_bytes);
  }
}

// Returns the fault that ended the connection, if any.
std::error_code answer_requests(const example::Service& service, hearth::Server& server,
                                hearth::TcpStream& stream) {
  std::vector<std::uint32_t> counts(std::size_t{1} << 16U);
  hearth::BufferedReader reader{stream, rpc::length_bytes + rpc::max_request};
  rpc::Bytes response;
  while (service.next_request_comes(server, reader)) {
    const hearth::Deadline limit{service.request_time};
    const auto request = rpc::read_frame(reader);
    if (!request) return request.error();
    if (request->size() % rpc::key_bytes != 0) return make_error_code(std::errc::bad_message);

    response.clear();
    if (const auto ticket = service.admit()) {
      count_keys(*request, counts, response);
    } else {
      rpc::append(response, rpc::refusal_bytes, rpc::length_bytes);
      rpc::append(response, 0, rpc::refusal_bytes);
    }
    if (const auto sent = stream.write_all(response); !sent) return sent.error();
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) try {
  example::Service service{.port = 7700};
  example::CommandLine flags{about};
  service.add_flags(flags);
  if (!flags.parse(argc, argv)) return 0;

  hearth::Runtime runtime{example::runtime_options()};
  service.serve(runtime, [&](hearth::Server& server, hearth::TcpStream& stream) {
    if (const std::error_code fault = answer_requests(service, server, stream)) {
      std::cerr << stream.peer_address().to_string() + ": " + fault.message() + "\n";
    }
  });

  const hearth::Stats stats = runtime.stats();
  std::cout << stats.wakeups << " wakeups, of which " << stats.moved << " moved\n";
  return 0;
} catch (const std::exception& error) {
  return example::complain("rpc_server", error);
}
