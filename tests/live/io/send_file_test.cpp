// Stream::send_file.
#include <algorithm>
#include <filesystem>

#include "support/live.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

class SendingAFile : public WorkersAlone {
 protected:
  File file_of(std::span<const std::byte> contents) {
    File file = File::open(path, File::Mode::truncate).value();
    file.write_all_at(0, contents).value();
    return file;
  }

  Scratch scratch;
  std::filesystem::path path = scratch.path() / "file";
};
INSTANTIATE_TEST_SUITE_P(, SendingAFile, on_workers(1U, 2U), testing::PrintToStringParamName());

TEST_P(SendingAFile, DeliversEachRangeInItsPlaceAmongOtherWrites) {
  const std::vector<std::byte> data = pattern(too_much_to_buffer);
  File file = file_of(data);
  const auto check = [&](Stream& near, Stream& far, std::size_t offset, std::size_t count) {
    auto reading = runtime().spawn([&] { return read_to_end(far); });
    EXPECT_TRUE(near.write_all(bytes("<")) && near.send_file(file, offset, count) &&
                near.write_all(bytes(">")));
    near.close();
    const std::vector<std::byte> received = reading.join();
    ASSERT_EQ(received.size(), count + 2);
    EXPECT_TRUE(std::ranges::equal(std::span{received}.subspan(1, count),
                                   std::span{data}.subspan(offset, count)));
  };
  for (const std::size_t count : {0UL, 1UL, 5'000UL, 300'000UL, data.size() - 77}) {
    Connection fibers;
    Connection threads;
    Pipe pipe = Pipe::open().value();
    run([&] { check(fibers.near, fibers.far, 77, count); });
    run([&] { check(pipe.writer, pipe.reader, 77, count); });
    check(threads.near, threads.far, 77, count);
  }
}

TEST_P(SendingAFile, ARangePastTheEndSendsNothing) {
  File file = file_of(bytes("text"));
  Connection connection;
  run([&] {
    EXPECT_EQ(connection.near.send_file(file, 1, 4).error(), Errc::end_of_stream);
    EXPECT_EQ(connection.near.send_file(file, 5, 0).error(), Errc::end_of_stream);
    EXPECT_EQ(connection.near.send_file(file, 1, UINT64_MAX).error(), Errc::end_of_stream);
    EXPECT_TRUE(connection.near.send_file(file));
    EXPECT_EQ(read_text(connection.far), "text");
    File sizeless = File::open("/proc/version").value();
    EXPECT_EQ(connection.near.send_file(sizeless).error(), std::errc::invalid_seek);
    file.close();
    EXPECT_EQ(connection.near.send_file(file).error(), std::errc::bad_file_descriptor);
  });
}

// A transfer that has begun, to a peer that reads no more.
class SendingAFileToASlowPeer : public SendingAFile {
 protected:
  Task<Result<void>> begin() {
    auto sending = runtime().spawn([this] { return connection.near.send_file(file); });
    EXPECT_TRUE(run([this] { return read_text(connection.far); }));
    return sending;
  }

  File file = file_of(pattern(too_much_to_buffer));
  Connection connection;
};
INSTANTIATE_TEST_SUITE_P(, SendingAFileToASlowPeer, on_workers(1U),
                         testing::PrintToStringParamName());

TEST_P(SendingAFileToASlowPeer, EndsAtACancellationAndNothingCanFollowThePart) {
  auto sending = begin();
  sending.cancel();
  EXPECT_EQ(sending.join().error(), std::errc::operation_canceled);
  EXPECT_EQ(connection.near.write_all(bytes("more")).error(), std::errc::broken_pipe);
}

TEST_P(SendingAFileToASlowPeer, EndsAtItsDeadline) {
  run([&] {
    const Deadline limit{20ms};
    EXPECT_EQ(connection.near.send_file(file).error(), std::errc::timed_out);
  });
}

TEST_P(SendingAFileToASlowPeer, EndsWhenTheStreamIsClosed) {
  auto sending = begin();
  connection.near.close();
  EXPECT_EQ(sending.join().error(), std::errc::bad_file_descriptor);
}

TEST_P(SendingAFileToASlowPeer, FailsIfTheFileShrinks) {
  auto sending = begin();
  std::filesystem::resize_file(path, 0);
  const auto reading = runtime().spawn([&] {
    for (std::vector<std::byte> buffer(65536); connection.far.read(buffer).value_or(0) != 0;) {
    }
  });
  EXPECT_EQ(sending.join().error(), Errc::end_of_stream);
}

TEST_P(SendingAFileToASlowPeer, RaisesNoSignalWhenThePeerHasGone) {
  Pipe pipe = Pipe::open().value();
  pipe.reader.close();
  EXPECT_EQ(run([&] { return pipe.writer.send_file(file); }).error(), std::errc::broken_pipe);
  EXPECT_EQ(pipe.writer.send_file(file).error(), std::errc::broken_pipe) << "on a plain thread";
  auto sending = begin();
  connection.far.close();
  EXPECT_FALSE(sending.join());
}

}  // namespace
}  // namespace hearth::test
