// A synchronous gRPC server with gRPC's default settings. Each call holds a thread while it passes
// its note through two back ends in turn, with blocking stubs. grpc_load hosts the back ends.
#include <iostream>

#include "common/command_line.hpp"
#include "ports/relay_addresses.hpp"

namespace {

class FrontEnd : public relay::Relay::Service {
 public:
  explicit FrontEnd(const std::array<std::string, 2>& back_ends)
      : stubs_{relay::stub_for(back_ends[0]), relay::stub_for(back_ends[1])} {}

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
  std::array<std::unique_ptr<relay::Relay::Stub>, 2> stubs_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 50051;
  example::CommandLine flags{"Serves relay.proto with a thread for each call."};
  flags.add("port", "the port to listen on, and that of the back ends", port, 1, 65535);
  if (!flags.parse(argc, argv)) return 0;

  FrontEnd service{relay::back_ends(port)};
  const auto server =
      grpc::ServerBuilder{}
          .AddListeningPort(relay::front_end(port), grpc::InsecureServerCredentials())
          .RegisterService(&service)
          .BuildAndStart();
  if (!server) throw std::runtime_error{"cannot listen on " + relay::front_end(port)};
  server->Wait();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "grpc_threaded: " << error.what() << '\n';
  return 1;
}
