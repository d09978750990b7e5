// Sends that a poller makes for several fibers at once.
#include "support/frozen.hpp"
#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Batching, 1U, 2U);

// Starts a fiber for each connection, and once all of them wait, makes them all ready at once.
template <class Answer>
void ask_all(std::vector<Connection>& connections, Answer answer) {
  Scope scope;
  for (Connection& connection : connections) {
    scope.spawn([&] { answer(connection, read_text(connection.far).value()); });
  }
  this_fiber::sleep_for(2ms);
  for (const Connection& connection : connections) {
    send_plainly(connection.near.native_handle(), std::to_string(connection.near.native_handle()));
  }
  scope.join();
}

TEST_P(Batching, EachConnectionGetsItsOwnBytesInOrder) {
  std::vector<Connection> connections(150);
  run([&] {
    ask_all(connections, [](Connection& connection, const std::string& text) {
      const std::array parts{bytes("<"), bytes(text), bytes(">")};
      if (text.back() % 2 == 0) {
        connection.far.write_all_vectored(parts).value();
      } else {
        for (const auto part : parts) connection.far.write_all(part).value();
      }
      connection.far.close();
    });
  });
  for (Connection& connection : connections) {
    const std::string expected = "<" + std::to_string(connection.near.native_handle()) + ">";
    EXPECT_TRUE(std::ranges::equal(read_to_end(connection.near), bytes(expected))) << expected;
  }
}

TEST_P(Batching, AnAnswerDoesNotGiveWayButTheNextWriteDoes) {
  Options one_worker = options();
  one_worker.workers = 1;
  one_worker.policy = Policy::parse("default,batch_sends=off");
  Frozen frozen{one_worker};
  Connection connection;
  send_plainly(connection.near.native_handle(), "ask");
  frozen->run([&] {
    ASSERT_EQ(read_text(connection.far).value(), "ask");
    bool has_run = false;
    const auto other = spawn([&] { has_run = true; });
    frozen.advance(1ms);
    connection.far.write_all(bytes("answer")).value();
    EXPECT_FALSE(has_run);
    connection.far.write_all(bytes("more")).value();
    EXPECT_TRUE(has_run);
  });
}

TEST_P(Batching, AFailedSendIsReportedToItsOwnFiberWithNoSignal) {
  std::vector<Connection> connections(20);
  run([&] {
    ask_all(connections, [](Connection& connection, const std::string& text) {
      const bool is_broken = text.back() % 4 == 0;
      if (is_broken) ::shutdown(connection.far.native_handle(), SHUT_WR);
      EXPECT_EQ(connection.far.write_all(bytes(text)).error() == std::errc::broken_pipe, is_broken);
    });
  });
}

TEST_P(Batching, AnAnswerThatFindsNoRoomWaitsForItAndObeysItsDeadline) {
  std::vector<Connection> connections(16);
  const std::vector<std::byte> filler = pattern(8192);
  run([&] {
    ask_all(connections, [&](Connection& connection, const std::string& /*text*/) {
      while (::send(connection.far.native_handle(), filler.data(), filler.size(), 0) > 0) {
      }
      const Deadline limit{20ms};
      Result<void> written;
      while (written) written = connection.far.write_all(filler);
      EXPECT_EQ(written.error(), std::errc::timed_out);
    });
  });
}

using StuckBatch = WorkersAlone;
INSTANTIATE_TEST_SUITE_P(, StuckBatch, on_workers(2U), testing::PrintToStringParamName());

TEST_P(StuckBatch, AnIdleWorkerSendsTheAnswersThatAStuckOneWasGathering) {
  std::vector<Connection> connections(20);
  std::atomic<std::size_t> woken{0};
  std::atomic<std::size_t> sent{0};
  run([&] {
    ask_all(connections, [&](Connection& connection, const std::string& text) {
      if (++woken == connections.size()) return hold_until([&] { return sent == woken - 1; });
      connection.far.write_all(bytes(text)).value();
      ++sent;
    });
  });
  EXPECT_EQ(sent, connections.size() - 1);
}

}  // namespace
}  // namespace hearth::test
