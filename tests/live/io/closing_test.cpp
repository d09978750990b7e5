// What a close waits for, and what it leaves behind.
#include <fcntl.h>

#include <fstream>

#include "support/live.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Closing, 1U);

// Returns how many bytes it took.
std::size_t fill_and_linger(TcpStream& stream) {
  const linger an_hour{1, 3600};
  ::setsockopt(stream.native_handle(), SOL_SOCKET, SO_LINGER, &an_hour, sizeof an_hour);
  const std::vector<std::byte> data = pattern(65536);
  std::size_t total = 0;
  for (long sent = 0; sent >= 0; sent = ::send(stream.native_handle(), data.data(), data.size(), 0))
    total += static_cast<std::size_t>(sent);
  return total;
}

TEST_P(Closing, ALingeringSocketKeepsOnlyItsOwnFiberWaiting) {
  Connection tcp;
  const std::size_t total = fill_and_linger(tcp.far);
  run([&] {
    bool is_closed = false;
    auto closer = spawn([&] { const TcpStream dropped = std::move(tcp.far); });
    const auto witness = spawn([&] {
      closer.join();
      is_closed = true;
    });
    this_fiber::sleep_for(5ms);
    EXPECT_FALSE(is_closed);
    EXPECT_EQ(read_to_end(tcp.near).size(), total);
  });
}

TEST_P(Closing, ADeadlineEndsTheLingeringAndTheBytesStillArrive) {
  Connection tcp;
  const std::size_t total = fill_and_linger(tcp.far);
  run([&] {
    const Deadline limit{1ms};
    tcp.far.close();
  });
  EXPECT_EQ(read_to_end(tcp.near).size(), total);
}

TEST_P(Closing, AFileNeverSuspendsItsFiberEvenIfItIsLargeAndRemoved) {
  Scratch directory;
  const std::string path = directory.write("large", std::string(4 << 20, 'x'));
  File file = File::open(path).value();
  std::filesystem::remove(path);
  const int number = file.native_handle();
  run([&] {
    const std::uint64_t before = runtime().stats().wakeups;
    file.close();
    EXPECT_EQ(runtime().stats().wakeups, before);
  });
  hold_until([&] { return ::fcntl(number, F_GETFD) < 0; });
}

TEST(UnixPaths, AListenerRemovesOnlyTheFileThatItMade) {
  const Scratch directory;
  const std::string path = directory.path() / "socket";
  UnixListener before = UnixListener::bind(path).value();
  std::filesystem::remove(path);
  UnixListener after = UnixListener::bind(path).value();
  before.close();
  EXPECT_TRUE(UnixStream::connect(path));
  after.close();
  EXPECT_FALSE(std::filesystem::exists(path));
}

bool is_nonblocking(int fd) { return (::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0; }

TEST(Adopting, LeavesASharedDescriptorAsItWasFound) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const detail::os::Fd reader{ends[0]};
  const detail::os::Fd writer{ends[1]};
  const TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const detail::os::Fd socket = connect_plainly(listener.local_address());
  for (const int shared : {reader.get(), socket.get()}) {
    for (const bool found : {false, true}) {
      detail::os::set_nonblocking(shared, found);
      Stream::adopt(::dup(shared)).value().close();
      EXPECT_EQ(is_nonblocking(shared), found);
    }
  }
}

int descriptor_table_size() {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word && word != "FDSize:";) {
  }
  int size = 0;
  status >> size;
  return size;
}

// Exits with 1 if the table is too large at first. A forked child starts with the least it needs.
[[noreturn]] void outgrow_an_fd_set(rlimit limit) {
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  Runtime runtime{{.workers = 1}};
  if (descriptor_table_size() > FD_SETSIZE) ::_exit(1);
  runtime.run([] {
    const Pipe pipe = Pipe::open().value();
    Stream::adopt(::fcntl(pipe.reader.native_handle(), F_DUPFD_CLOEXEC, FD_SETSIZE)).value();
  });
  hold_until([] { return descriptor_table_size() >= 4 * FD_SETSIZE; });
  ::_exit(0);
}

TEST(DescriptorTableDeathTest, FitsAnFdSetUntilTheProcessOutgrowsOne) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < 4 * FD_SETSIZE || emulated()) GTEST_SKIP() << "the table cannot be grown";
  EXPECT_EXIT(outgrow_an_fd_set(limit), testing::ExitedWithCode(0), "");
}

TEST_P(Closing, OneOfTwoAdoptedCopiesLeavesTheOtherNonBlocking) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const detail::os::Fd reader{ends[0]};
  const detail::os::Fd writer{ends[1]};
  Stream first = Stream::adopt(::dup(reader.get())).value();
  Stream second = Stream::adopt(::dup(reader.get())).value();
  first.close();
  run([&] {
    const Deadline limit{1ms};
    EXPECT_EQ(read_text(second).error(), std::errc::timed_out);
  });
  second.close();
  EXPECT_FALSE(is_nonblocking(reader.get()));
}

// The exact read has been passed the turn, and has yet to run. On another worker it could take
// bytes from the socket at any moment, and would have nowhere to put them back.
TEST_P(Closing, AReleaseIsRefusedFromTheMomentThatAnExactReadHasTheTurn) {
  Connection tcp;
  run([&] {
    std::array<std::byte, 4> record{};
    Task<Result<void>> exact;
    Result<int> released = std::errc::interrupted;
    auto first = spawn([&] {
      exact = spawn([&] {
        send_plainly(tcp.near.native_handle(), "1");
        return tcp.far.read_exact(record);
      });
      EXPECT_EQ(read_text(tcp.far), "1");
      send_plainly(tcp.near.native_handle(), "ab");
      released = tcp.far.release();
    });
    first.join();
    EXPECT_EQ(released.error(), std::errc::device_or_resource_busy);
    send_plainly(tcp.near.native_handle(), "cd");
    EXPECT_TRUE(exact.join());
    EXPECT_TRUE(std::ranges::equal(record, bytes("abcd")));
  });
}

}  // namespace
}  // namespace hearth::test
