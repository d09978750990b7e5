// Closed-loop load for a relay, and the two back ends that it calls. This process handles as
// many messages as the server does. So that it is not the bottleneck, it does all of its work on
// one thread, from one completion queue.
#include <deque>
#include <iostream>
#include <utility>

#include "common/service.hpp"
#include "common/tally.hpp"
#include "ports/relay_addresses.hpp"

namespace {

using namespace std::chrono_literals;
using bench::Clock;
using relay::Note;

std::string stamped(const std::string& text) { return "back(" + text + ")"; }

// What a tag in the completion queue points to.
class Operation {
 public:
  virtual ~Operation() = default;
  virtual void completed() = 0;
};

// Answers one call to a back end after another.
class Answerer : public Operation {
 public:
  Answerer(relay::Relay::AsyncService& service, grpc::ServerCompletionQueue& queue)
      : service_{service}, queue_{queue} {
    await_call();
  }

  void completed() override {
    if (std::exchange(call_->is_answered, true)) return await_call();
    call_->note.set_text(stamped(call_->note.text()));
    call_->writer.Finish(call_->note, grpc::Status::OK, this);
  }

 private:
  struct Call {
    grpc::ServerContext context;
    grpc::ServerAsyncResponseWriter<Note> writer{&context};
    Note note;
    bool is_answered = false;
  };

  void await_call() {
    call_ = std::make_unique<Call>();
    service_.RequestPass(&call_->context, &call_->note, &call_->writer, &queue_, &queue_, this);
  }

  relay::Relay::AsyncService& service_;
  grpc::ServerCompletionQueue& queue_;
  std::unique_ptr<Call> call_;
};

struct Load {
  std::unique_ptr<relay::Relay::Stub> stub;
  grpc::CompletionQueue& queue;
  bench::Tally tally{};
  std::size_t sent = 0;
  std::size_t in_flight = 0;
  std::string failure{};
};

// Makes one call after another until the window ends. No two have the same text, so an answer that
// reaches the wrong caller is noticed.
class Caller : public Operation {
 public:
  explicit Caller(Load& load) : load_{load}, client_{load.tally.add_client()} { ask(); }

  void completed() override {
    const bench::Instant now = Clock::now();
    --load_.in_flight;
    if (!call_->status.ok()) {
      load_.failure = "a call failed: " + call_->status.error_message();
    } else if (call_->reply.text() != stamped(stamped(call_->request.text()))) {
      load_.failure = "the answer to " + call_->request.text() + " was " + call_->reply.text();
    }
    client_.answered(call_->sent, now);
    if (load_.failure.empty() && now < load_.tally.window.end) ask();
  }

 private:
  struct Call {
    bench::Instant sent = Clock::now();
    grpc::ClientContext context;
    Note request;
    Note reply;
    grpc::Status status;
  };

  void ask() {
    call_ = std::make_unique<Call>();
    call_->request.set_text(std::to_string(++load_.sent));
    ++load_.in_flight;
    load_.stub->AsyncPass(&call_->context, call_->request, &load_.queue)
        ->Finish(&call_->reply, &call_->status, this);
  }

  Load& load_;
  bench::Client& client_;
  std::unique_ptr<Call> call_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 50051;
  std::size_t calls = 64;
  std::chrono::milliseconds duration = 500ms;
  example::CommandLine flags{"Calls a relay, and answers as its back ends."};
  flags.add("port", "the server's", port, 1, 65535);
  flags.add("calls", "how many to keep in flight", calls, 1, 10'000);
  flags.add("duration-ms", "the measured time, after half as long again", duration);
  if (!flags.parse(argc, argv)) return 0;

  relay::Relay::AsyncService service;
  grpc::ServerBuilder builder;
  for (const std::string& address : relay::back_ends(port)) {
    builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  }
  const auto queue = builder.RegisterService(&service).AddCompletionQueue();
  const auto back_ends = builder.BuildAndStart();
  if (!back_ends) throw std::runtime_error{"the back ends cannot listen"};

  Load load{relay::stub_for(relay::front_end(port)), *queue};
  load.tally.window = bench::Timing{duration / 2, duration}.from(Clock::now());
  std::deque<Answerer> answerers;
  std::deque<Caller> callers;
  while (callers.size() < calls) {
    answerers.emplace_back(service, *queue);
    callers.emplace_back(load);
  }
  void* tag = nullptr;
  bool ok = false;
  while (load.in_flight > 0 && queue->Next(&tag, &ok)) static_cast<Operation*>(tag)->completed();

  // gRPC holds the answerers' tags until the queue is drained.
  back_ends->Shutdown(std::chrono::system_clock::now());
  queue->Shutdown();
  while (queue->Next(&tag, &ok)) {
  }
  if (!load.failure.empty()) throw std::runtime_error{load.failure};
  std::cout << bench::as_lines(load.tally.figures(0, {}));
  return 0;
} catch (const std::exception& error) {
  return example::complain("grpc_load", error);
}
