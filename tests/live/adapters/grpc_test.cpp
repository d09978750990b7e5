// The gRPC adapter, with both ends on one runtime. programs/test_grpc.py has gRPC's own client.
#include <gmock/gmock.h>

#include <hearth/adapters/grpc.hpp>

#include "grpc/endpoints.hpp"
#include "support/live.hpp"

namespace hearth::test {
namespace {

using relay::Note;
using relay::Relay;
using Context = grpc::CallbackServerContext;
using Reader = GrpcReader<Note>;
using Writer = GrpcWriter<Note>;
using Methods = class Relay::Stub::async;

Note note(const std::string& text) {
  Note made;
  made.set_text(text);
  return made;
}

// More than gRPC sends before the other side reads.
Note large_note() { return note(std::string(std::size_t{1} << 20U, 'x')); }

// A server whose handlers each test supplies, and a stub for it.
class Service : public Relay::CallbackService {
 public:
  explicit Service(Runtime& runtime, GrpcOptions options = {})
      : handlers_{runtime, std::move(options)} {
    int port = 0;
    server = grpc::ServerBuilder{}
                 .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                 .RegisterService(this)
                 .BuildAndStart();
    stub = relay::stub_for("127.0.0.1:" + std::to_string(port));
  }
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service() override { server->Shutdown(); }

  grpc::Status call(const Note& request, Note& reply) const {
    return call_grpc(*stub, &Methods::Pass, request, reply);
  }
  [[nodiscard]] grpc::StatusCode code_of_call() const {
    Note reply;
    return call({}, reply).error_code();
  }

  std::function<grpc::Status(const Note&, Note&)> pass;
  std::function<grpc::Status(const Note&, Writer&)> split;
  std::function<grpc::Status(Reader&, Note&)> join;
  std::function<grpc::Status(Reader&, Writer&)> chat;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<Relay::Stub> stub;

  grpc::ServerUnaryReactor* Pass(Context* context, const Note* request, Note* reply) override {
    return handlers_.unary(context, request, reply, pass);
  }
  grpc::ServerWriteReactor<Note>* Split(Context* context, const Note* request) override {
    return handlers_.server_stream<Note>(context, request, split);
  }
  grpc::ServerReadReactor<Note>* Join(Context* context, Note* reply) override {
    return handlers_.client_stream<Note>(context, reply, join);
  }
  grpc::ServerBidiReactor<Note, Note>* Chat(Context* context) override {
    return handlers_.bidi_stream<Note, Note>(context, chat);
  }

 private:
  GrpcHandlers handlers_;
};

// A handler that waits until it is interrupted.
struct Stall {
  grpc::Status operator()() {
    began.set();
    cause = this_fiber::sleep_for(forever).error();
    ended.set();
    return grpc_status(cause);
  }

  Event began;
  Event ended;
  std::error_code cause;
};

// These two stand in the manual.
grpc::Status echo(hearth::GrpcReader<Note>& requests, hearth::GrpcWriter<Note>& replies) {
  for (;;) {
    const hearth::Result<Note> request = requests.read();
    if (request.error() == hearth::Errc::end_of_stream) return grpc::Status::OK;
    replies.write(request.value()).value();
  }
}

grpc::Status ask_both(Relay::Stub& first, Relay::Stub& second, const Note& request, Note& reply) {
  Note other;
  hearth::Scope scope;
  scope.spawn([&] { return hearth::call_grpc(first, &Relay::Stub::async::Pass, request, reply); });
  scope.spawn([&] { return hearth::call_grpc(second, &Relay::Stub::async::Pass, request, other); });
  scope.join();
  reply.set_text(reply.text() + other.text());
  return grpc::Status::OK;
}

using Grpc = WorkersAlone;
INSTANTIATE_TEST_SUITE_P(, Grpc,
                         testing::Values(Config{1, IoBackend::uring}, Config{4, IoBackend::epoll}),
                         testing::PrintToStringParamName());

TEST_P(Grpc, NeitherHandlersNorCallersHoldAWorkerWhileTheyWait) {
  constexpr int calls = 16;
  WaitGroup arrivals{calls};
  Service back{runtime()};
  Service front{runtime()};
  back.pass = [&](const Note& request, Note& reply) {
    arrivals.done();
    reply = request;
    return grpc_status(arrivals.wait().error());
  };
  front.pass = std::bind_front(&Service::call, &back);
  run([&] {
    Scope scope;
    for (int i = 0; i < calls; ++i) {
      scope.spawn([&, text = std::to_string(i)] {
        Note reply;
        EXPECT_TRUE(front.call(note(text), reply).ok());
        EXPECT_EQ(reply.text(), text);
      });
    }
    scope.join();
  });
}

TEST_P(Grpc, ADeadlinePassesThroughAHandlerToItsBackEnd) {
  Service back{runtime()};
  Service front{runtime()};
  std::optional<std::chrono::nanoseconds> left;
  back.pass = [&](const Note&, Note&) {
    left = Deadline::time_left();
    return grpc::Status::OK;
  };
  front.pass = std::bind_front(&Service::call, &back);
  EXPECT_EQ(front.code_of_call(), grpc::OK) << "on a plain thread";
  EXPECT_EQ(left, std::nullopt);
  run([&] {
    const Deadline limit{1h};
    EXPECT_EQ(front.code_of_call(), grpc::OK);
    EXPECT_THAT(left, testing::Optional(testing::AllOf(testing::Gt(50min), testing::Lt(70min))));

    grpc::ClientContext earlier;
    earlier.set_deadline(std::chrono::system_clock::now() + 10min);
    Note reply;
    EXPECT_TRUE(call_grpc(*front.stub, &Methods::Pass, earlier, Note{}, reply).ok());
    EXPECT_THAT(left, testing::Optional(testing::Lt(12min)));
  });
}

TEST_P(Grpc, ACallThatRunsOutOfTimeSaysSo) {
  Service relay{runtime(), {.refuse_when_overloaded = false}};
  relay.pass = [](const Note&, Note&) {
    return grpc_status(this_fiber::sleep_for(forever).error());
  };
  run([&] {
    for (int i = 0; i < 50; ++i) {
      const Deadline limit{i * 100us};
      EXPECT_EQ(relay.code_of_call(), grpc::DEADLINE_EXCEEDED) << i;
    }
  });
}

TEST_P(Grpc, ACancellationPassesThroughAHandlerToItsBackEnd) {
  Stall stall;
  Service back{runtime()};
  Service front{runtime()};
  back.pass = [&](const Note&, Note&) { return stall(); };
  front.pass = std::bind_front(&Service::call, &back);
  auto calling = runtime().spawn([&] { return front.code_of_call(); });
  stall.began.wait();
  calling.cancel();
  EXPECT_EQ(calling.join(), grpc::CANCELLED);
  stall.ended.wait();
  EXPECT_EQ(stall.cause, std::errc::operation_canceled);
}

TEST_P(Grpc, NoReplyIsWrittenAfterItsCallHasReturned) {
  Service relay{runtime(), {.refuse_when_overloaded = false}};
  relay.pass = [](const Note& request, Note& reply) {
    reply = request;
    return grpc::Status::OK;
  };
  std::vector<Note> replies(400);
  run([&] {
    for (std::size_t i = 0; i < replies.size(); ++i) {
      const Deadline limit{i * 3us};
      static_cast<void>(relay.call(note("reply"), replies[i]));
      replies[i].set_text("the caller's");
    }
  });
  EXPECT_EQ(relay.code_of_call(), grpc::OK);
  EXPECT_THAT(replies, testing::Each(testing::Property(&Note::text, "the caller's")));
}

TEST_P(Grpc, AnExceptionIsReportedAndItsTextStaysOnTheServer) {
  Channel<std::exception_ptr> reports{unbounded};
  Service relay{runtime(), {.on_error = [&](std::exception_ptr error) {
                  reports.try_send(std::move(error));
                }}};
  relay.pass = [](const Note&, Note&) -> grpc::Status { throw std::runtime_error{"secret"}; };
  Note reply;
  const grpc::Status status = relay.call({}, reply);
  EXPECT_EQ(status.error_code(), grpc::UNKNOWN);
  EXPECT_THAT(status.error_message(), testing::Not(testing::HasSubstr("secret")));
  EXPECT_THROW(std::rethrow_exception(reports.recv().value()), std::runtime_error);

  relay.pass = [](const Note&, Note&) {
    const Deadline own{1ms};
    this_fiber::sleep_for(forever).value();
    return grpc::Status::OK;
  };
  EXPECT_EQ(relay.code_of_call(), grpc::UNKNOWN) << "the client's time was not up";
  EXPECT_TRUE(reports.try_recv());
}

TEST_P(Grpc, AFailedCallInAScopeCancelsTheOthersAndItsStatusReachesTheClient) {
  Stall stall;
  Service slow{runtime()};
  Service failing{runtime()};
  Service front{runtime()};
  slow.pass = [&](const Note&, Note&) { return stall(); };
  failing.pass = [&](const Note&, Note&) {
    stall.began.wait();
    return grpc::Status{grpc::NOT_FOUND, "nothing"};
  };
  front.pass = std::bind_front(ask_both, std::ref(*slow.stub), std::ref(*failing.stub));
  EXPECT_EQ(front.code_of_call(), grpc::NOT_FOUND);
  stall.ended.wait();
  EXPECT_EQ(stall.cause, std::errc::operation_canceled);
}

TEST_P(Grpc, AFailedStatusThatNobodyJoinsIsDroppedAsAResultIs) {
  const bool has_cancelled_sibling = run([] {
    Event was_cancelled;
    Scope scope;
    scope.spawn([&] {
      this_fiber::sleep_for(forever);
      was_cancelled.set();
    });
    scope.spawn([] { return grpc::Status{grpc::NOT_FOUND, "nothing"}; });
    return was_cancelled.wait().has_value();
  });
  EXPECT_TRUE(has_cancelled_sibling);
}

TEST_P(Grpc, ACancelledCallInANestedScopeIsNoFailureAndHidesNone) {
  const auto nested = [] {
    Scope inner;
    inner.spawn([] { return grpc_status(this_fiber::sleep_for(forever).error()); });
    inner.join();
  };
  run([&] {
    Scope{}.spawn(nested);
    static_cast<void>(spawn(nested));

    Scope cancelled;
    cancelled.spawn(nested);
    cancelled.cancel();
    EXPECT_NO_THROW(cancelled.join());

    Scope failed;
    failed.spawn(nested);
    failed.spawn([] { return grpc::Status{grpc::NOT_FOUND, "the cause"}; });
    EXPECT_EQ(message_of<GrpcError>([&] { failed.join(); }), "the cause");
  });
}

TEST_P(Grpc, ACallThatCanHaveNoFiberIsRefusedAndTheServerGoesOn) {
  Options few = options();
  few.max_fibers = 1;
  restart(few);
  Service relay{runtime(), {.on_error = [](const std::exception_ptr&) {}}};
  relay.pass = [](const Note&, Note&) { return grpc::Status::OK; };
  {
    const auto occupant = runtime().spawn([] { this_fiber::sleep_for(forever); });
    EXPECT_EQ(relay.code_of_call(), grpc::RESOURCE_EXHAUSTED);
  }
  EXPECT_EQ(relay.code_of_call(), grpc::OK);
}

TEST_P(Grpc, AnAdmissionsRefusalRunsNoHandler) {
  Admission admission;
  std::atomic<int> served{0};
  Service relay{runtime(), {.admission = &admission}};
  relay.pass = [&](const Note&, Note&) {
    ++served;
    return grpc::Status::OK;
  };
  // Another service that shares it has stalled, and keeps every ticket that it can get.
  std::vector<Admission::Ticket> kept;
  int answered = 0;
  grpc::StatusCode code = grpc::OK;
  for (; code == grpc::OK; answered += code == grpc::OK ? 1 : 0) {
    for (bool is_admitted = true; is_admitted; std::this_thread::sleep_for(1ms)) {
      const Deadline limit{100ms};
      Result<Admission::Ticket> ticket = admission.enter();
      is_admitted = ticket.has_value();
      if (ticket) kept.push_back(std::move(*ticket));
    }
    code = relay.code_of_call();
  }
  EXPECT_EQ(code, grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(served, answered);
}

TEST_P(Grpc, ShutdownFinishesTheCallsUnderWay) {
  Event began;
  Event released;
  Service relay{runtime()};
  relay.pass = [&](const Note& request, Note&) {
    if (request.text().empty()) return grpc::Status::OK;
    began.set();
    return grpc_status(released.wait().error());
  };
  auto calling = runtime().spawn([&] {
    Note reply;
    return relay.call(note("wait"), reply).error_code();
  });
  began.wait();
  const std::jthread stopper{[&] { relay.server->Shutdown(); }};
  hold_until([&] { return relay.code_of_call() != grpc::OK; });
  released.set();
  EXPECT_EQ(calling.join(), grpc::OK);
}

TEST_P(Grpc, ShutdownCancelsThemAtItsDeadlineAndWaitsForTheirHandlers) {
  Stall stall;
  Service relay{runtime()};
  relay.pass = [&](const Note&, Note&) { return stall(); };
  auto calling = runtime().spawn([&] { return relay.code_of_call(); });
  stall.began.wait();
  relay.server->Shutdown(std::chrono::system_clock::now());
  EXPECT_TRUE(stall.ended.is_set());
  EXPECT_NE(calling.join(), grpc::OK);
}

TEST_P(Grpc, AServersStreamArrivesWholeBeforeItsStatus) {
  Service relay{runtime()};
  relay.split = [](const Note& request, Writer& answers) {
    for (int i = 0; i < 200; ++i) answers.write(note(request.text() + std::to_string(i))).value();
    return grpc::Status{grpc::NOT_FOUND, "no more"};
  };
  run([&] {
    grpc::ClientContext context;
    GrpcClientReader answers{*relay.stub, &Methods::Split, context, note("n")};
    for (int i = 0; i < 200; ++i) EXPECT_EQ(answers.read().value().text(), "n" + std::to_string(i));
    EXPECT_EQ(answers.read().error(), Errc::end_of_stream);
    EXPECT_EQ(answers.finish().error_message(), "no more");
  });
}

TEST_P(Grpc, AClientsStreamArrivesWhole) {
  Service relay{runtime()};
  relay.join = [](Reader& notes, Note& reply) {
    while (const Result<Note> each = notes.read()) *reply.mutable_text() += each->text();
    return grpc::Status::OK;
  };
  run([&] {
    for (const std::string text : {"", "a", "abcdefghij"}) {
      grpc::ClientContext context;
      Note reply;
      GrpcClientWriter notes{*relay.stub, &Methods::Join, context, reply};
      for (const char letter : text) EXPECT_TRUE(notes.write(note({letter})));
      EXPECT_TRUE(notes.finish().ok());
      EXPECT_EQ(reply.text(), text);
      EXPECT_EQ(notes.write({}).error(), std::errc::broken_pipe);
    }
  });
}

TEST_P(Grpc, OneFiberMayReadWhileAnotherWrites) {
  Service relay{runtime()};
  relay.chat = echo;
  run([&] {
    grpc::ClientContext context;
    GrpcClientReaderWriter chat{*relay.stub, &Methods::Chat, context};
    auto writing = spawn([&] {
      for (int i = 0; i < 30; ++i) chat.write(large_note()).value();
      chat.writes_done();
    });
    int count = 0;
    while (chat.read()) ++count;
    writing.join();
    EXPECT_EQ(count, 30);
    EXPECT_TRUE(chat.finish().ok());
  });
}

TEST_P(Grpc, AReadThatTimesOutLosesNoMessage) {
  Service relay{runtime()};
  relay.chat = echo;
  run([&] {
    grpc::ClientContext context;
    GrpcClientReaderWriter chat{*relay.stub, &Methods::Chat, context};
    for (int i = 0; i < 100; ++i) {
      chat.write(note(std::to_string(i))).value();
      Result<Note> answer = std::errc::timed_out;
      for (auto time = 10us; answer.error() == std::errc::timed_out; time *= 2) {
        const Deadline limit{time};
        answer = chat.read();
      }
      EXPECT_EQ(answer.value().text(), std::to_string(i));
    }
    EXPECT_TRUE(chat.finish().ok());
  });
}

TEST_P(Grpc, AHandlerIsToldOfAClientThatLeavesInTheMiddleOfItsStream) {
  Event began;
  Channel<std::pair<std::error_code, bool>> endings{unbounded};
  Service relay{runtime()};
  relay.join = [&](Reader& notes, Note&) {
    Result<Note> each;
    while ((each = notes.read())) began.set();
    endings.try_send({each.error(), this_fiber::cancelled()});
    return grpc::Status::OK;
  };
  run([&] {
    for (int i = 0; i < 100; ++i) {
      began.reset();
      grpc::ClientContext context;
      Note reply;
      {
        GrpcClientWriter notes{*relay.stub, &Methods::Join, context, reply};
        notes.write({}).value();
        began.wait();
        if (i % 2 == 0) {
          {
            const Deadline over{0s};
            EXPECT_FALSE(notes.write({}));
          }
          EXPECT_EQ(notes.finish().error_code(), grpc::CANCELLED);
        }
      }
      const auto [error, was_cancelled] = endings.recv().value();
      EXPECT_EQ(error, std::errc::operation_canceled) << i;
      EXPECT_TRUE(was_cancelled) << i;
    }
  });
}

TEST_P(Grpc, AClientWhoseLastReadWasInterruptedIsNotToldThatAllIsWell) {
  Service relay{runtime()};
  relay.split = [](const Note& request, Writer& answers) {
    return grpc_status(answers.write(request).error());
  };
  run([&] {
    for (int i = 0; i < 300; ++i) {
      grpc::ClientContext context;
      GrpcClientReader answers{*relay.stub, &Methods::Split, context, Note{}};
      int count = 0;
      for (const Deadline limit{i * 2us}; answers.read();) ++count;
      const grpc::StatusCode code = answers.finish().error_code();
      EXPECT_TRUE(code == grpc::OK ? count == 1 : code == grpc::DEADLINE_EXCEEDED) << code;
    }
  });
}

// protobuf sends such a string, and refuses to parse it.
TEST_P(Grpc, AMessageThatCannotBeParsedFailsTheCall) {
  Service relay{runtime()};
  for (const std::vector<std::string>& texts :
       {std::vector<std::string>{"a", "\xff"}, std::vector<std::string>{"a", "\xff", "c"}}) {
    std::error_code ending;
    relay.join = [&](Reader& notes, Note&) {
      while (!ending) ending = notes.read().error();
      return grpc::Status::OK;
    };
    relay.split = [&](const Note&, Writer& answers) {
      for (const std::string& text : texts) answers.write(note(text));
      return grpc::Status::OK;
    };
    std::array<grpc::ClientContext, 2> contexts;
    GrpcClientReader answers{*relay.stub, &Methods::Split, contexts[0], Note{}};
    EXPECT_TRUE(answers.read());
    EXPECT_EQ(answers.read().error(), std::errc::bad_message);
    EXPECT_EQ(answers.finish().error_code(), grpc::INTERNAL);

    Note reply;
    GrpcClientWriter notes{*relay.stub, &Methods::Join, contexts[1], reply};
    for (const std::string& text : texts) notes.write(note(text));
    EXPECT_EQ(notes.finish().error_code(), grpc::INTERNAL);
    EXPECT_THAT(ending, testing::AnyOf(std::errc::operation_canceled, std::errc::bad_message));
  }
}

TEST_P(Grpc, AStreamWithNothingToSayYetCanSendItsMetadata) {
  Event is_seen;
  Service relay{runtime()};
  relay.split = [&](const Note& request, Writer& answers) {
    answers.send_initial_metadata().value();
    is_seen.wait().value();
    answers.write(request).value();
    return grpc_status(answers.send_initial_metadata().error());
  };
  grpc::ClientContext context;
  const auto answers = relay.stub->Split(&context, Note{});
  answers->WaitForInitialMetadata();
  is_seen.set();
  Note answer;
  EXPECT_TRUE(answers->Read(&answer));
  EXPECT_TRUE(answers->Finish().ok());
}

TEST_P(Grpc, AWriterWaitsForItsReaderAndEndsWhenThatLeaves) {
  Channel<std::error_code> endings{unbounded};
  Service relay{runtime()};
  relay.split = [&](const Note&, Writer& answers) {
    Result<void> written;
    while ((written = answers.write(large_note()))) {
    }
    endings.try_send(written.error());
    return grpc::Status::OK;
  };
  run([&] {
    {
      grpc::ClientContext context;
      GrpcClientReader answers{*relay.stub, &Methods::Split, context, Note{}};
      EXPECT_TRUE(answers.read());
    }
    EXPECT_EQ(endings.recv().value(), std::errc::operation_canceled);
  });
}

TEST_P(Grpc, AHandlerMayEndWhileItsClientStillWrites) {
  Service relay{runtime()};
  relay.chat = [](Reader& notes, Writer&) {
    static_cast<void>(notes.read());
    return grpc::Status{grpc::INVALID_ARGUMENT, "enough"};
  };
  run([&] {
    grpc::ClientContext context;
    GrpcClientReaderWriter chat{*relay.stub, &Methods::Chat, context};
    while (chat.write(note("more"))) {
    }
    EXPECT_EQ(chat.finish().error_message(), "enough");
    EXPECT_FALSE(chat.read());
  });
}

TEST_P(Grpc, EveryKindOfCallFailsIfThereIsNoServer) {
  Service relay{runtime()};
  relay.server->Shutdown();
  run([&] {
    std::array<grpc::ClientContext, 3> contexts;
    Note reply;
    GrpcClientReader reader{*relay.stub, &Methods::Split, contexts[0], Note{}};
    GrpcClientWriter writer{*relay.stub, &Methods::Join, contexts[1], reply};
    GrpcClientReaderWriter both{*relay.stub, &Methods::Chat, contexts[2]};
    EXPECT_EQ(relay.code_of_call(), grpc::UNAVAILABLE);
    EXPECT_EQ(reader.finish().error_code(), grpc::UNAVAILABLE);
    EXPECT_EQ(writer.finish().error_code(), grpc::UNAVAILABLE);
    EXPECT_EQ(both.finish().error_code(), grpc::UNAVAILABLE);
  });
}

}  // namespace
}  // namespace hearth::test
