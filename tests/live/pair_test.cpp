// Connections that have both ends in the process.
#include "support/frozen.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

constexpr int exchanges = 200;

template <class End>
void converse(End& end, bool speaks_first) {
  for (int i = 0; i < exchanges; ++i) {
    const std::string text = std::to_string(i);
    if (speaks_first) end.write_all(bytes(text)).value();
    ASSERT_EQ(read_text(end).value(), text);
    if (!speaks_first) end.write_all(bytes(text)).value();
  }
}

template <class End>
void converse_on(Runtime& runtime, End& near, End& far) {
  auto answering = runtime.spawn([&] { converse(far, false); });
  runtime.run([&] { converse(near, true); });
  answering.join();
}

HEARTH_SUITE(Pairs, 1U, 2U);

// The ends of a brief exchange hand off whenever the sender knows its reader.
TEST_P(Pairs, ASenderWakesItsReaderOverTcpAndUnixSocketsUnlessThatIsSwitchedOff) {
  const auto handoffs = [](bool pairs, auto connect) {
    Frozen runtime{{.workers = 1, .policy = Policy{.pairs = pairs}, .io = GetParam().io}};
    auto [near, far] = runtime->run(connect);
    converse_on(*runtime, near, far);
    return runtime->stats().decisions.handoff;
  };
  const auto tcp = [] { return Connection{}; };
  EXPECT_GE(handoffs(true, tcp), exchanges);
  EXPECT_GE(handoffs(true, [] { return UnixStream::pair().value(); }), exchanges);
  EXPECT_LT(handoffs(false, tcp), 5U);
}

TEST_P(Pairs, TheEndsMayBeInTwoRuntimes) {
  Runtime other{options()};
  Connection connection = run([] { return Connection{}; });
  auto answering = other.spawn([&] { converse(connection.far, false); });
  run([&] { converse(connection.near, true); });
  answering.join();
}

TEST_P(Pairs, ADescriptorThatTakesTheNumberOfAClosedEndGetsNoneOfItsBytes) {
  run([] {
    for (int round = 0; round < scaled(100); ++round) {
      auto [near, far] = UnixStream::pair().value();
      far.close();
      auto [reused, its_peer] = UnixStream::pair().value();
      auto reader = spawn([&stream = reused] { return read_text(stream).value(); });
      this_fiber::yield();
      EXPECT_FALSE(near.write_all(bytes("stale")));
      its_peer.write_all(bytes("fresh")).value();
      EXPECT_EQ(reader.join(), "fresh");
    }
  });
}

}  // namespace
}  // namespace hearth::test
