#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "support/race.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

void echo(Stream stream) {
  for (std::string text; !(text = read_text(stream).value_or("")).empty();) {
    if (text == "throw") throw std::runtime_error{"handler failed"};
    stream.write_all(bytes(text));
  }
}

class Serving : public Live {
 protected:
  Task<Result<void>> start(Server& server) {
    return runtime().spawn([&] { return server.serve(listener, echo); });
  }

  TcpStream connect() { return TcpStream::connect(listener.local_address()).value(); }

  static Result<std::string> call(TcpStream& client, std::string_view text) {
    return client.write_all(bytes(text)).and_then([&] { return read_text(client); });
  }

  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
};

INSTANTIATE_TEST_SUITE_P(, Serving, on_workers(1U, 2U, 8U), testing::PrintToStringParamName());

TEST_P(Serving, ShutdownEndsIdleHandlersAtOnceAndLetsBusyOnesFinish) {
  Server server{{.grace = forever}};
  Event began;
  auto serving = runtime().spawn([&] {
    return server.serve(listener, [&](TcpStream stream) {
      while (const auto text = server.while_idle([&] { return read_text(stream); })) {
        if (*text == "slow") {
          began.set();
          read_text(stream);
        }
        if (text->empty() || !stream.write_all(bytes(*text))) break;
      }
    });
  });
  TcpStream idle = connect();
  TcpStream busy = connect();
  EXPECT_EQ(call(idle, "quick"), "quick");
  busy.write_all(bytes("slow"));
  began.wait();
  server.shutdown();
  EXPECT_EQ(read_text(idle), "");
  EXPECT_EQ(call(busy, "go on"), "slow");
  EXPECT_TRUE(serving.join());
}

TEST_P(Serving, AnIdleWaitThatRacesShutdownEitherFailsOrIsNotCancelled) {
  for (int round = 0; round < scaled(300); ++round) {
    Server server;
    Event request;
    Event over;
    auto handler = runtime().spawn([&] {
      const bool admitted = server.while_idle([&] { return request.wait(); }).has_value();
      static_cast<void>(over.wait());
      return admitted != this_fiber::cancelled();
    });
    const auto client = runtime().spawn([&] { request.set(); });
    compute_for(round * 100ns);
    server.shutdown();
    over.set();
    ASSERT_TRUE(handler.join());
  }
}

TEST_P(Serving, AGracefulCloseDeliversTheLastReplyThoughInputIsUnread) {
  Connection tcp;
  tcp.near.write_all(bytes("never read"));
  const std::vector<std::byte> reply = pattern(too_much_to_buffer);
  auto handler = runtime().spawn([&] {
    tcp.far.write_all(reply);
    const Deadline passed{0s};
    tcp.far.close_gracefully(forever);
  });
  EXPECT_TRUE(read_to_end(tcp.near) == reply);
  tcp.near.close();
  handler.join();
  EXPECT_FALSE(tcp.far.is_open());
}

TEST_P(Serving, TenThousandConnectionsEchoWithEveryByteChecked) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  const std::size_t count =
      std::min<std::size_t>(sanitized() ? 300 : 10'000, (limit.rlim_cur - 100) / 2);
  RecordProperty("connections", static_cast<int>(count));
  const std::vector<std::byte> data = pattern(1000);
  Server server;
  auto serving = start(server);
  run([&] {
    WaitGroup all_open{count};
    Semaphore connecting{100};
    Scope scope;
    for (std::size_t i = 0; i < count; ++i) {
      scope.spawn([&, i] {
        const std::span<const std::byte> mine = std::span{data}.subspan(i % 251, 1 + (i % 600));
        std::vector<std::byte> answer(mine.size());
        connecting.acquire();
        TcpStream client = connect();
        const auto echoes = [&] {
          return client.write_all(mine) && client.read_exact(answer) &&
                 std::ranges::equal(answer, mine);
        };
        EXPECT_TRUE(echoes());
        connecting.release();
        all_open.done();
        all_open.wait();
        EXPECT_TRUE(echoes());
        // A reset leaves no port in TIME_WAIT, so that runs in a row do not use them all up.
        const linger reset{1, 0};
        ::setsockopt(client.native_handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
      });
    }
    scope.join();
  });
  server.shutdown();
  EXPECT_TRUE(serving.join());
  EXPECT_EQ(server.connections(), 0U);
}

TEST_P(Serving, AtItsLimitNewConnectionsWait) {
  Server server{{.max_connections = 1, .grace = 0s}};
  auto serving = start(server);
  TcpStream first = connect();
  ASSERT_EQ(call(first, "a"), "a");
  TcpStream second = connect();
  second.write_all(bytes("b"));
  {
    const Deadline limit{5ms};
    EXPECT_EQ(read_text(second).error(), std::errc::timed_out);
  }
  first.close();
  EXPECT_EQ(read_text(second), "b");
  listener.close();  // which a server at its limit must notice too
  EXPECT_TRUE(serving.join());
}

TEST_P(Serving, AnExceptionEndsOnlyItsOwnConnection) {
  Channel<std::exception_ptr> errors{unbounded};
  Server server{
      {.grace = 0s, .on_error = [&](std::exception_ptr e) { errors.try_send(std::move(e)); }}};
  const auto serving = start(server);
  TcpStream bystander = connect();
  TcpStream culprit = connect();
  EXPECT_EQ(call(culprit, "throw"), "");
  EXPECT_THROW(std::rethrow_exception(errors.recv().value()), std::runtime_error);
  EXPECT_EQ(call(bystander, "fine"), "fine");
}

TEST_P(Serving, AHandlersFailedResultIsReportedUnlessShutdownCausedIt) {
  Channel<std::exception_ptr> errors{unbounded};
  Server server{{.on_error = [&](std::exception_ptr e) { errors.try_send(std::move(e)); }}};
  auto serving = runtime().spawn([&] {
    return server.serve(listener, [&](TcpStream stream) -> Result<void> {
      const Result<std::string> text = server.while_idle([&] { return read_text(stream); });
      return text ? make_error_code(std::errc::bad_message) : text.error();
    });
  });
  const TcpStream idle = connect();
  TcpStream culprit = connect();
  EXPECT_EQ(call(culprit, "nonsense"), "");
  EXPECT_EQ(message_of<std::system_error>([&] { std::rethrow_exception(errors.recv().value()); }),
            make_error_code(std::errc::bad_message).message());
  server.shutdown();
  EXPECT_TRUE(serving.join());
  EXPECT_FALSE(errors.try_recv());
}

TEST_P(Serving, ByDefaultAHandlersExceptionIsPrintedInOneLine) {
  Server server;
  testing::internal::CaptureStderr();
  auto serving = runtime().spawn([&] {
    return server.serve(listener, [](TcpStream /*stream*/) { throw std::runtime_error{"a\nb"}; });
  });
  TcpStream client = connect();
  EXPECT_EQ(read_text(client), "");
  server.shutdown();
  EXPECT_TRUE(serving.join());
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_NE(printed.find("hearth: a connection failed: \"a\\"), std::string::npos) << printed;
  EXPECT_EQ(printed.find("a\nb"), std::string::npos) << printed;
}

TEST_P(Serving, OptionsAreCopiedAndBadOnesAreRefusedBeforeAnyClientComes) {
  EXPECT_THROW(Server{{.grace = -1ns}}, std::invalid_argument);
  EXPECT_THROW(Server{{.spawn = {.deadline = RuntimeClock::now()}}}, std::invalid_argument);
  EXPECT_THROW(run([&] { Server{{.spawn = {.stack_size = 1}}}.serve(listener, {}); }),
               std::invalid_argument);

  std::string name = "connection";
  auto group = std::make_unique<Group>();
  Server server{{.spawn = {.name = name, .group = group.get()}}};
  name = "0123456789";
  group.reset();
  const auto serving = runtime().spawn([&] {
    server.serve(listener, [](TcpStream stream) { stream.write_all(bytes(this_fiber::name())); });
  });
  TcpStream client = TcpStream::connect(listener.local_address()).value();
  EXPECT_EQ(read_text(client), "connection");
}

TEST_P(Serving, ShutdownRefusesNewConnectionsAndWaitsForOpenOnes) {
  Server server{{.grace = forever}};
  auto serving = start(server);
  TcpStream client = connect();
  ASSERT_EQ(call(client, "before"), "before");
  serving.cancel();
  hold_until([&] { return !listener.is_open(); });
  EXPECT_TRUE(server.is_stopping());
  EXPECT_EQ(call(client, "after"), "after");
  client.close();
  EXPECT_TRUE(serving.join());
}

TEST_P(Serving, ConnectionsThatOutlastTheGraceAreCancelled) {
  Server server{{.grace = 1ms}};
  Task<Result<void>> serving = start(server);
  TcpStream client = connect();
  ASSERT_EQ(call(client, "idle"), "idle");
  server.shutdown();
  EXPECT_TRUE(serving.join());
  EXPECT_EQ(read_text(client), "");
}

TEST_P(Serving, ADeadlineStopsAUnixServerWhileClientsArrive) {
  const std::string name = "@hearth-server-test-" + std::to_string(::getpid());
  UnixListener local = UnixListener::bind(name).value();
  Server server;
  auto serving = runtime().spawn([&] {
    const Deadline limit{3ms};
    return server.serve(local, echo);
  });
  while (Result<UnixStream> client = UnixStream::connect(name)) {
    client->write_all(bytes("x"));
    EXPECT_EQ(read_text(*client).value_or("x").substr(0, 1).find_first_not_of('x'),
              std::string::npos);
  }
  EXPECT_TRUE(serving.join());
}

TEST_P(Serving, ReportsOnceAndRecoversEachTimeThatDescriptorsRunOut) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  std::atomic<int> reports = 0;
  // With one place, a failed accept that kept it would be the last.
  Server server{{.max_connections = 1,
                 .grace = 0s,
                 .on_error = [&](const std::exception_ptr& /*error*/) { ++reports; }}};
  TcpStream client = connect();
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{.rlim_cur = 3, .rlim_max = usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &none);
  const auto serving = start(server);
  hold_until([&] { return reports > 0; });
  std::this_thread::sleep_for(30ms);
  ::setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(call(client, "at last"), "at last");
  EXPECT_EQ(reports, 1);

  TcpStream next = connect();
  ::setrlimit(RLIMIT_NOFILE, &none);
  client.close();
  hold_until([&] { return reports > 1; });
  ::setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(call(next, "again"), "again");
  EXPECT_EQ(reports, 2);
}

HEARTH_SUITE(Signalling, 1U, 2U, 8U);

TEST_P(Signalling, AWaitRacesItsInterruptions) {
  struct Subject {
    std::error_code wait() {
      const Result<int> number = signals.wait();
      EXPECT_EQ(number.value_or(SIGUSR2), SIGUSR2);
      return number.error();
    }
    // ThreadSanitizer runs a handler at once only for a signal that a thread sends to itself.
    static void supply() {
      std::jthread{[] { EXPECT_EQ(std::raise(SIGUSR2), 0); }}.join();
    }
    bool take_leftover(bool expected) { return take_eventually(*this, expected); }
    Signals signals = Signals::catching({SIGHUP, SIGUSR2}).value();
  };
  Race<Subject>{runtime()}.run();
}

TEST(Signals, AreExclusiveAndRestoreTheEarlierAction) {
  ASSERT_NE(std::signal(SIGUSR2, SIG_IGN), SIG_ERR);
  {
    const Signals held = Signals::catching({SIGUSR2}).value();
    EXPECT_EQ(Signals::catching({SIGHUP, SIGUSR2}).error(), std::errc::device_or_resource_busy);
    for (const int bad : {SIGKILL, 0, -1, 1000})
      EXPECT_EQ(Signals::catching({bad}).error(), std::errc::invalid_argument);
  }
  EXPECT_EQ(std::signal(SIGUSR2, SIG_DFL), SIG_IGN);
}

TEST(InheritedMask, DoesNotHideASignalFromSignals) {
  in_own_process([] {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGTERM);
    ::pthread_sigmask(SIG_BLOCK, &mask, nullptr);
    {
      Signals signals = Signals::catching({SIGTERM}).value();
      EXPECT_EQ(std::raise(SIGTERM), 0);
      EXPECT_EQ(signals.wait(), SIGTERM);
    }
    Result<Signals> signals = std::errc::invalid_argument;
    std::jthread{[&] { signals = Signals::catching({SIGTERM}); }}.join();
    ::kill(::getpid(), SIGTERM);
    EXPECT_EQ(signals.value().wait(), SIGTERM) << "though the thread that asked has ended";
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    EXPECT_EQ(sigismember(&mask, SIGTERM), 1);
  });
}

}  // namespace
}  // namespace hearth::test
