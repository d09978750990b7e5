// The Thrift example's leaf as it was before the port: the same handler under TThreadedServer.
#include <thrift/server/TThreadedServer.h>
#include <thrift/transport/TServerSocket.h>

#include "thrift/leaf_handler.hpp"
#include "thrift/serve.hpp"

int main(int argc, char** argv) try {
  search::Settings settings{0};
  example::CommandLine flags{"Serves search.thrift's Leaf with a thread for each connection."};
  flags.add("port", "the port to listen on", settings.service.port, 1, 65535);
  search::LeafSettings leaf;
  leaf.add_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::raise_descriptor_limit();

  apache::thrift::GlobalOutput.setOutputFunction([](const char* /*message*/) {});
  const auto socket = std::make_shared<search::transport::TServerSocket>(
      "127.0.0.1", static_cast<int>(settings.service.port));
  socket->setInterruptableChildren(false);  // its fastest: no poll() before each read
  apache::thrift::server::TThreadedServer{
      std::make_shared<search::LeafProcessor>(std::make_shared<search::LeafHandler>(leaf)), socket,
      settings.transports(), search::Settings::protocols()}
      .serve();
  return 0;
} catch (const std::exception& error) {
  return example::complain("thrift_threaded", error);
}
