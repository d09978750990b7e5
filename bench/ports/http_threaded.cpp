// The HTTP example as it was before the port: the same handler with a thread for each connection,
// on Asio's blocking sockets. The studies ask only for /health, so it has no Redis.
#include <boost/asio/ip/tcp.hpp>
#include <thread>

#include "common/service.hpp"
#include "http/handler.hpp"

namespace {

using boost::asio::ip::tcp;

void converse(tcp::socket socket, const gateway::Redis& redis) {
  boost::beast::flat_buffer buffer;
  const auto respond = [&](const auto& request) { return gateway::respond(request, redis); };
  while (gateway::exchange(socket, buffer, respond, [] { return false; })) {
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 0;
  example::CommandLine flags{"Serves the gateway's /health with a thread for each connection."};
  flags.add("port", "the port to listen on", port, 1, 65535);
  if (!flags.parse(argc, argv)) return 0;
  example::raise_descriptor_limit();

  const gateway::Redis redis = [](auto /*words*/) {
    return gateway::Reply{nullptr, freeReplyObject};
  };
  boost::asio::io_context context;
  tcp::acceptor acceptor{
      context, {boost::asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(port)}};
  acceptor.set_option(tcp::no_delay{true});
  for (;;) std::thread{converse, acceptor.accept(), std::cref(redis)}.detach();
} catch (const std::exception& error) {
  return example::complain("http_threaded", error);
}
