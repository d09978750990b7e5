// What becomes of the bytes that a BufferedWriter holds when it ends.
#include <stdexcept>

#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(EndingWriter, 1U, 2U);

TEST_P(EndingWriter, FlushesAsItIsDestroyedEvenByAnException) {
  Connection tcp;
  const auto write_and_throw = [&] {
    BufferedWriter writer{tcp.near};
    writer.write_all("reply").value();
    throw std::runtime_error{"failed"};
  };
  EXPECT_THROW(run(write_and_throw), std::runtime_error);
  tcp.near.close();
  EXPECT_EQ(read_text(tcp.far), "reply");
}

TEST_P(EndingWriter, FlushesAsItIsAssignedToAndWritesMovedBytesOnce) {
  Connection first;
  Connection second;
  run([&] {
    BufferedWriter writer{first.near};
    BufferedWriter other{second.near};
    writer.write_all("one").value();
    other.write_all("two").value();
    writer = std::move(other);
    const BufferedWriter last{std::move(writer)};
  });
  first.near.close();
  second.near.close();
  EXPECT_TRUE(std::ranges::equal(read_to_end(first.far), bytes("one")));
  EXPECT_TRUE(std::ranges::equal(read_to_end(second.far), bytes("two")));
}

TEST_P(EndingWriter, ResetsAConnectionWhoseBytesItGivesUp) {
  Connection tcp;
  std::vector<std::byte> data = pattern(too_much_to_buffer);
  run([&] {
    const Deadline limit{1ms};
    BufferedWriter writer{tcp.near, data.size()};
    writer.write_all(data).value();
  });
  EXPECT_FALSE(tcp.near.is_open());
  Result<std::size_t> count = tcp.far.read(data);
  while (count.value_or(0) != 0) count = tcp.far.read(data);
  EXPECT_EQ(count.error(), std::errc::connection_reset);
}

// Takes a byte at a time, each after a pause.
struct PacedSink {
  Result<std::size_t> write(std::span<const std::byte> data) {
    if (throws) throw std::runtime_error{"failed"};
    return this_fiber::sleep_for(pause).transform([&] {
      taken += static_cast<char>(data.front());
      return std::size_t{1};
    });
  }
  static Result<void> write_all(std::span<const std::byte> /*data*/) { return std::errc::io_error; }
  void close() { is_closed = true; }

  std::chrono::nanoseconds pause = 1ms;
  bool throws = false;
  std::string taken{};
  bool is_closed = false;
};

// Returns how long it took, in virtual time, to give a writer "abc", call `then` and end the
// writer.
template <class Then>
std::chrono::nanoseconds time_to_end(PacedSink& sink, Then then) {
  return Runtime{{.virtual_time = VirtualTime{}}}.run([&] {
    const auto start = hearth::RuntimeClock::now();
    Scope scope;
    scope.spawn([&] {
      BufferedWriter writer{sink};
      writer.write_all("abc").value();
      then(writer, scope);
    });
    scope.join();
    return hearth::RuntimeClock::now() - start;
  });
}

constexpr auto just_end = [](auto& /*writer*/, auto& /*scope*/) {};

TEST(EndingWriterInTime, WaitsForASlowPeerAsLongAsItTakes) {
  PacedSink sink{.pause = 20s};
  EXPECT_GE(time_to_end(sink, just_end), 60s);
  EXPECT_EQ(sink.taken, "abc");
  EXPECT_FALSE(sink.is_closed);
}

TEST(EndingWriterInTime, GivesUpOnAPeerThatHasStoppedAndClosesTheStream) {
  PacedSink sink{.pause = forever};
  EXPECT_LT(time_to_end(sink, just_end), 31s);
  EXPECT_TRUE(sink.is_closed);
}

TEST(EndingWriterInTime, ClosesAStreamThatThrows) {
  PacedSink sink{.throws = true};
  time_to_end(sink, just_end);
  EXPECT_TRUE(sink.is_closed);
}

TEST(EndingWriterInTime, StillWritesWhatCanGoSoonOnceItsFiberIsCancelled) {
  const auto cancel = [](auto& /*writer*/, Scope& scope) { scope.cancel(); };
  PacedSink quick;
  time_to_end(quick, cancel);
  EXPECT_EQ(quick.taken, "abc");
  EXPECT_FALSE(quick.is_closed);
  PacedSink slow{.pause = 150ms};
  EXPECT_LT(time_to_end(slow, cancel), 250ms);
  EXPECT_TRUE(slow.is_closed);
}

TEST(EndingWriterInTime, DoesNotWaitAgainAfterAFailureThatTheCallerWasToldOf) {
  PacedSink sink{.pause = 10s};
  const auto fail_to_flush = [](auto& writer, auto& /*scope*/) {
    const Deadline limit{1s};
    EXPECT_FALSE(writer.flush());
  };
  EXPECT_LT(time_to_end(sink, fail_to_flush), 1100ms);
  EXPECT_FALSE(sink.is_closed);
  time_to_end(sink, [&](auto& writer, auto& scope) {
    fail_to_flush(writer, scope);
    writer.write_all("d").value();
  });
  EXPECT_EQ(sink.taken, "abcd");
}

}  // namespace
}  // namespace hearth::test
