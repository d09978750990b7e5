// Bursts of connections, and the requests that meet a shutdown.
#include "support/frozen.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Accepting, 1U);

constexpr int burst_size = 300;

std::vector<detail::os::Fd> burst_at(const TcpListener& listener) {
  std::vector<detail::os::Fd> clients(burst_size);
  for (detail::os::Fd& client : clients) client = connect_plainly(listener.local_address());
  return clients;
}

// Each accept seems to take a whole minimum run, and each turn of the queue a hundred of them.
TEST_P(Accepting, APlainLoopTakesABurstInAFewTurnsOfTheQueue) {
  Frozen frozen{options()};
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const auto clients = burst_at(listener);
  const int turns = frozen->run([&] {
    int count = 0;
    const auto others = spawn([&] {
      for (; !this_fiber::cancelled(); this_fiber::yield(), ++count) frozen.advance(10ms);
    });
    for (int i = 0; i < burst_size; ++i, frozen.advance(100us)) listener.accept().value();
    return count;
  });
  EXPECT_GE(turns, 1) << "it must still give way";
  EXPECT_LE(turns, 6);
}

TEST_P(Accepting, AServerTakesABurstAheadOfConnectionsThatWereReadyBefore) {
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  std::vector<Connection> busy(200);
  Frozen frozen{options()};
  Server server{{.grace = 0s}};
  const std::size_t served_before = frozen->run([&] {
    Scope scope;
    std::size_t served = 0;
    std::size_t before = 0;
    WaitGroup all;
    scope.spawn([&] { server.serve(listener, [&](TcpStream /*stream*/) { all.wait(); }); });
    for (Connection& connection : busy) {
      all.add();
      scope.spawn([&] {
        read_text(connection.far);
        frozen.advance(20us);
        if (server.connections() == 0) before = ++served;
        all.done();
      });
    }
    for (int i = 0; i < 4; ++i) this_fiber::yield();
    for (const Connection& connection : busy) send_plainly(connection.near.native_handle(), "x");
    const auto clients = burst_at(listener);
    all.wait();
    server.shutdown();
    scope.join();
    return before;
  });
  EXPECT_LT(served_before, busy.size() / 4);
}

TEST_P(Accepting, OtherWorkersHelpAServerWithABurst) {
  Options four = options();
  four.workers = 4;
  restart(four);
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const auto clients = burst_at(listener);
  Server server{{.grace = forever}};
  Semaphore started{0};
  auto serving = runtime().spawn(
      [&] { return server.serve(listener, [&](TcpStream /*stream*/) { started.release(); }); });
  for (int i = 0; i < burst_size; ++i) started.acquire().value();
  server.shutdown();
  EXPECT_TRUE(serving.join());
  EXPECT_GT(runtime().stats().spawned, burst_size + 2U) << "the others are the server and its loop";
}

void answer_each_byte(Server& server, TcpStream stream) {
  BufferedReader reader{stream};
  while (server.while_idle([&] { return reader.read_exact(1); }) && stream.write_all(bytes("!"))) {
  }
  stream.close_gracefully(0s);
}

// Its connection is idle, has yet to get a fiber, or has yet to be accepted.
TEST_P(Accepting, ARequestThatCameBeforeShutdownIsAnswered) {
  for (const int steps : {100, 1, 0}) {
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    Server server{{.grace = forever}};
    TcpStream client = run([&] {
      auto serving = spawn([&] {
        return server.serve(listener, std::bind_front(answer_each_byte, std::ref(server)));
      });
      this_fiber::sleep_for(1ms);
      auto stream = TcpStream::adopt(connect_plainly(listener.local_address()).release()).value();
      const auto silent = connect_plainly(listener.local_address());
      for (int i = 0; i < steps; ++i) this_fiber::sleep_for(1us);
      send_plainly(stream.native_handle(), "???");
      server.shutdown();
      EXPECT_TRUE(serving.join());
      return stream;
    });
    EXPECT_EQ(read_to_end(client).size(), 3U) << steps;
  }
}

// The server's caller ranks with its accept loop and has no cause to give way, so that loop is
// cancelled before it has run.
TEST_P(Accepting, RequestsThatAreStillInTheBacklogAtShutdownAreAnswered) {
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  std::array<TcpStream, 3> clients;
  for (TcpStream& client : clients) {
    client = TcpStream::connect(listener.local_address()).value();
    client.write_all(bytes("?")).value();
  }
  Frozen frozen{options()};
  Server server{{.grace = forever}};
  server.shutdown();
  auto serving = frozen->spawn({.priority = Priority::high}, [&] {
    return server.serve(listener, [](TcpStream stream) {
      stream.write_all(bytes(read_text(stream).value() + "!"));
    });
  });
  EXPECT_TRUE(serving.join());
  for (TcpStream& client : clients) EXPECT_EQ(read_text(client), "?!");
}

TEST_P(Accepting, ShutdownReachesAHandlerThatWaitsInATaskOrInsideAnotherServersCall) {
  for (const bool nests : {false, true}) {
    Server server;
    Server other;
    Connection tcp;
    const auto read = [&] { return read_text(tcp.far); };
    auto handler = runtime().spawn([&] {
      return server.while_idle([&] { return nests ? other.while_idle(read) : spawn(read).join(); });
    });
    run([] { this_fiber::sleep_for(1ms); });
    server.shutdown();
    EXPECT_EQ(handler.join().error(), std::errc::operation_canceled);
  }
}

TEST_P(Accepting, AClientThatAlwaysHasARequestReadyCannotHoldUpShutdown) {
  Server server;
  server.shutdown();
  run([&] {
    while (server.while_idle([] { return Result<void>{}; })) {
    }
    EXPECT_TRUE(this_fiber::cancelled());
  });
}

}  // namespace
}  // namespace hearth::test
