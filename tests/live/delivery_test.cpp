// Writes in quick succession, which share packets. Under a frozen clock all are in quick
// succession.
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "support/frozen.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Trains, 1U, 2U);

// The C library's tcp_info ends before tcpi_segs_out.
unsigned packets_sent(const TcpStream& stream) {
  constexpr std::size_t segs_out_offset = 136;
  std::array<std::uint32_t, (segs_out_offset / 4) + 1> info{};
  socklen_t size = sizeof info;
  ::getsockopt(stream.native_handle(), IPPROTO_TCP, TCP_INFO, info.data(), &size);
  return info.back();
}

void write_bytes(TcpStream& stream, unsigned count) {
  for (unsigned i = 0; i < count; ++i) stream.write_all(bytes("x")).value();
}

// It never gives way to a fiber.
long receive_plainly(const TcpStream& stream, long count) {
  std::array<char, 256> buffer{};
  long received = 0;
  for (long last = 1; received < count && last > 0; received += std::max(last, 0L)) {
    pollfd readable{stream.native_handle(), POLLIN, 0};
    ::poll(&readable, 1, -1);
    last = ::recv(readable.fd, buffer.data(), buffer.size(), 0);
  }
  return received;
}

TEST_P(Trains, ShareTheirPacketsAndLoseNoByte) {
  Connection connection;
  Frozen { options() } -> run([&] { write_bytes(connection.near, 2000); });
  EXPECT_EQ(receive_plainly(connection.far, 2000), 2000);
  EXPECT_GT(packets_sent(connection.near), 0U);
  EXPECT_LT(packets_sent(connection.near), 1000U);
}

// The kernel would send each by itself after 200 ms, which in all is past the test's time limit.
TEST_P(Trains, EndThoughTheirFiberNeverGivesWayAgain) {
  Connection connection;
  Frozen {
    options()
  } -> run([&] {
    for (int round = 0; round < 700; ++round) {
      write_bytes(connection.near, 8);
      ASSERT_EQ(receive_plainly(connection.far, 8), 8);
    }
  });
}

// A close that leaves input unread resets the connection, and drops whatever has not left.
TEST_P(Trains, LeaveBeforeTheirSocketCloses) {
  Connection connection;
  send_plainly(connection.far.native_handle(), "unread");
  Frozen {
    options()
  } -> run([&] {
    write_bytes(connection.near, 8);
    connection.near.close();
  });
  EXPECT_EQ(receive_plainly(connection.far, 8), 8);
}

TEST(TrainsDeathTest, LeaveBeforeTheProcessExits) {
  GTEST_FLAG_SET(death_test_style, "fast");  // the child must share the connection
  Connection connection;
  const auto write_and_exit = [&] {
    Frozen {{.workers = 1}}->run([&] {
      write_bytes(connection.near, 8);
      std::quick_exit(0);
    });
  };
  EXPECT_EXIT(write_and_exit(), testing::ExitedWithCode(0), "");
  int unsent = -1;
  ::ioctl(connection.near.native_handle(), SIOCOUTQNSD, &unsent);
  EXPECT_EQ(unsent, 0);
}

TEST_P(Trains, DoNotFormOnceTheUserHasAskedForNoDelay) {
  Connection connection;
  connection.near.set_no_delay(true).value();
  Frozen { options() } -> run([&] { write_bytes(connection.near, 8); });
  EXPECT_GE(packets_sent(connection.near), 8U);
}

TEST_P(Trains, LeaveAUsersCorkInPlace) {
  Connection connection;
  int corked = 1;
  socklen_t size = sizeof corked;
  ::setsockopt(connection.near.native_handle(), IPPROTO_TCP, TCP_CORK, &corked, size);
  Frozen { options() } -> run([&] { write_bytes(connection.near, 8); });
  ::getsockopt(connection.near.native_handle(), IPPROTO_TCP, TCP_CORK, &corked, &size);
  EXPECT_EQ(corked, 1);
}

}  // namespace
}  // namespace hearth::test
