// A synchronous gRPC server with gRPC's default settings. Each call holds a thread while it passes
// its note through two back ends in turn, with blocking stubs. grpc_load hosts the back ends.
#include <iostream>

#include "common/command_line.hpp"
#include "ports/relay_addresses.hpp"

namespace {

class FrontEnd : public relay::Relay::Service {
 public:
  explicit FrontEnd(relay::Stubs stubs) : stubs_{std::move(stubs)} {}

  grpc::Status Pass(grpc::ServerContext* /*context*/, const relay::Note* request,
                    relay::Note* reply) override {
    *reply = *request;
    for (const auto& stub : stubs_) {
      grpc::ClientContext context;
      const relay::Note note = std::move(*reply);
      if (grpc::Status status = stub->Pass(&context, note, reply); !status.ok()) return status;
    }
    return grpc::Status::OK;
  }

 private:
  relay::Stubs stubs_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 50051;
  example::CommandLine flags{"Serves relay.proto with a thread for each call."};
  flags.add("port", "the port to listen on, and that of the back ends", port, 1, 65535);
  if (!flags.parse(argc, argv)) return 0;

  FrontEnd service{relay::stubs_for(relay::back_ends(port))};
  relay::serve(service, port)->Wait();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "grpc_threaded: " << error.what() << '\n';
  return 1;
}
