// For comparison, relay.cpp's Pass on gRPC's callback API alone. Each step starts the next.
#include <grpcpp/grpcpp.h>

#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/command_line.hpp"
#include "grpc/endpoints.hpp"

namespace {

using relay::Note;

class RelayService : public relay::Relay::CallbackService {
 public:
  explicit RelayService(const std::vector<std::string>& back_ends)
      : back_ends_{relay::stubs_for(back_ends)} {}

  grpc::ServerUnaryReactor* Pass(grpc::CallbackServerContext* context, const Note* request,
                                 Note* reply) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    *reply = *request;
    pass_from(0, *context, *reply, *reactor);
    return reactor;
  }

 private:
  struct Call {
    std::unique_ptr<grpc::ClientContext> context;
    Note request;
  };

  void pass_from(std::size_t next, grpc::CallbackServerContext& context, Note& note,
                 grpc::ServerUnaryReactor& reactor) {
    if (next == back_ends_.size()) return reactor.Finish(grpc::Status::OK);
    const auto call = std::make_shared<Call>(
        Call{grpc::ClientContext::FromCallbackServerContext(context), std::exchange(note, {})});
    back_ends_[next]->async()->Pass(call->context.get(), &call->request, &note,
                                    [&, this, next, call](const grpc::Status& status) {
                                      if (!status.ok()) return reactor.Finish(status);
                                      pass_from(next + 1, context, note, reactor);
                                    });
  }

  relay::Stubs back_ends_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 50051;
  std::vector<std::string> back_ends;
  example::CommandLine flags{"Serves relay.proto's Pass with callbacks, and without hearth."};
  flags.add("port", "the port to listen on", port, 1, 65535);
  flags.add("back-end", "the address of another relay; may be repeated", back_ends);
  if (!flags.parse(argc, argv)) return 0;

  RelayService service{back_ends};
  relay::serve(service, port)->Wait();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "grpc_without_fibers: " << error.what() << '\n';
  return 1;
}
