// What a write has reported as written is on its way, whatever the process does next.
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "support/frozen.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

// A child process writes a byte at a time, with no time in between, and then calls `end`. It leaves
// input unread, so the last close resets the connection and drops whatever has not left.
void expect_delivery_despite(void (*end)()) {
  constexpr std::string_view text = "12345678";
  Connection connection;
  send_plainly(connection.far.native_handle(), "unread");
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_DUMPABLE, 0);
    Frozen frozen{{.workers = 1}};
    frozen->run([&] {
      for (std::size_t i = 0; i < text.size(); ++i)
        connection.near.write_all(bytes(text.substr(i, 1))).value();
      end();
    });
    ::_exit(1);
  }
  ASSERT_GT(child, 0);
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, WUNTRACED), child);
  if (!emulated()) {  // qemu-user does not know this request
    int unsent = -1;
    ::ioctl(connection.near.native_handle(), SIOCOUTQNSD, &unsent);
    EXPECT_EQ(unsent, 0);
  }
  if (WIFSTOPPED(status)) {
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
  }
  connection.near.close();
  std::string received(text.size(), ' ');
  EXPECT_TRUE(connection.far.read_exact(std::as_writable_bytes(std::span{received})));
  EXPECT_EQ(received, text);
}

TEST(DeliveryDeathTest, WrittenBytesArriveThoughTheProcessIsKilled) {
  expect_delivery_despite([] { static_cast<void>(std::raise(SIGKILL)); });
}

TEST(DeliveryDeathTest, WrittenBytesArriveThoughTheProcessExitsAtOnce) {
  expect_delivery_despite([] { ::_exit(0); });
}

TEST(DeliveryDeathTest, WrittenBytesArriveThoughTheProcessAborts) {
  expect_delivery_despite([] { std::abort(); });
}

TEST(DeliveryDeathTest, WrittenBytesLeaveThoughTheProcessIsStopped) {
  expect_delivery_despite([] { static_cast<void>(std::raise(SIGSTOP)); });
}

}  // namespace
}  // namespace hearth::test
