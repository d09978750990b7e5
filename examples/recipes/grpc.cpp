// A gRPC callback service whose handlers run on fibers, and call out in straight-line code.
//
// The program runs a front end and a back end on a single worker. The back end answers only once
// eight calls have reached it, so it finishes only if no handler holds the worker while it waits.
#include <grpcpp/grpcpp.h>

#include <functional>
#include <hearth/hearth.hpp>
#include <iostream>
#include <memory>
#include <vector>

#include "relay.grpc.pb.h"

namespace {

using relay::Note;

// Runs a handler on a fiber, and cancels that if the caller gives up.
class FiberReactor : public grpc::ServerUnaryReactor {
 public:
  FiberReactor(hearth::Runtime& runtime, std::function<grpc::Status()> handler)
      : task_{runtime.spawn([this, handler = std::move(handler)] {
          try {
            Finish(handler());
          } catch (const std::exception& error) {
            Finish({grpc::StatusCode::INTERNAL, error.what()});
          }
        })} {}

  void OnCancel() override { task_.cancel(); }

  void OnDone() override {
    task_.detach();  // this may run inside Finish(), on that very fiber
    delete this;
  }

 private:
  hearth::Task<void> task_;
};

// Suspends only the calling fiber. gRPC holds the arguments until its callback, so a deadline or a
// cancellation asks it to give up and then still waits for that.
grpc::Status call(relay::Relay::Stub& stub, const Note& request, Note& reply) {
  grpc::ClientContext context;
  const hearth::Promise<grpc::Status> promise;
  hearth::Future<grpc::Status> status = promise.get_future();
  stub.async()->Pass(&context, &request, &reply,
                     [promise](grpc::Status outcome) { promise.set_value(std::move(outcome)); });
  if (hearth::Result<grpc::Status> outcome = status.get()) return *outcome;
  context.TryCancel();
  const hearth::Shield shield;
  return status.get().value();
}

class Service : public relay::Relay::CallbackService {
 public:
  using Handler = std::function<grpc::Status(const Note&, Note&)>;

  Service(hearth::Runtime& runtime, Handler handler)
      : runtime_{runtime}, handler_{std::move(handler)} {
    int port = 0;
    server_ = grpc::ServerBuilder{}
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                  .RegisterService(this)
                  .BuildAndStart();
    grpc::ChannelArguments direct;
    direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    stub = relay::Relay::NewStub(grpc::CreateCustomChannel(
        "ipv4:127.0.0.1:" + std::to_string(port), grpc::InsecureChannelCredentials(), direct));
  }

  grpc::ServerUnaryReactor* Pass(grpc::CallbackServerContext* /*context*/, const Note* request,
                                 Note* reply) override {
    return new FiberReactor{runtime_, [=, this] { return handler_(*request, *reply); }};
  }

  std::unique_ptr<relay::Relay::Stub> stub;

 private:
  hearth::Runtime& runtime_;
  Handler handler_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

int main() try {
  constexpr int calls = 8;
  hearth::Runtime runtime{hearth::Options{.workers = 1}};
  hearth::WaitGroup arrivals{calls};
  hearth::Event stalled;
  hearth::Event abandoned;
  Service back{runtime, [&](const Note& request, Note& reply) {
                 if (request.text() == "stall") {
                   stalled.set();
                   hearth::Event{}.wait();  // until it is cancelled
                   abandoned.set();
                   return grpc::Status::CANCELLED;
                 }
                 arrivals.done();
                 reply.set_text("back(" + request.text() + ")");
                 return arrivals.wait() ? grpc::Status::OK : grpc::Status::CANCELLED;
               }};
  Service front{runtime, [&](const Note& request, Note& reply) {
                  const hearth::Deadline limit{std::chrono::minutes{5}};
                  grpc::Status status = call(*back.stub, request, reply);
                  reply.set_text("front(" + reply.text() + ")");
                  return status;
                }};

  const auto ask = [&](const std::string& text) {
    return runtime.spawn([&front, text] {
      Note request;
      Note reply;
      request.set_text(text);
      const grpc::Status status = call(*front.stub, request, reply);
      return status.ok() ? reply.text() : "status " + std::to_string(status.error_code());
    });
  };
  std::vector<hearth::Task<std::string>> answers(calls);
  for (std::size_t i = 0; i < answers.size(); ++i) answers[i] = ask(std::to_string(i));
  for (hearth::Task<std::string>& answer : answers) std::cout << answer.join() << '\n';

  // A cancellation travels from a fiber through both services to the back end's fiber.
  hearth::Task<std::string> stalling = ask("stall");
  stalled.wait();
  stalling.cancel();
  abandoned.wait();
  std::cout << stalling.join() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "grpc_recipe: " << error.what() << '\n';
  return 1;
}
