// Waits for descriptors that hearth does not own.
#include "io/readiness.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "io/transfer.hpp"
#include "os/fd.hpp"
#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(ReadinessRaces, 2U);

// The other worker polls for one that is long in arming its descriptors.
TEST_P(ReadinessRaces, AnEventThatComesWhileTheRestAreBeingArmedEndsTheWait) {
  std::vector<detail::os::Fd> descriptors(400);
  std::vector<pollfd> entries;
  for (detail::os::Fd& each : descriptors) {
    each = detail::os::Fd{::eventfd(0, EFD_CLOEXEC)};
    entries.push_back({each.get(), POLLIN, 0});
  }
  const int first = descriptors.front().get();
  for (int round = 0; round < scaled(300); ++round) {
    Task<std::size_t> waiter = runtime().spawn([&] { return wait_ready(entries).value(); });
    runtime().run([&] {
      this_fiber::sleep_for(round % 100 * 3us);
      ::eventfd_write(first, 1);
    });
    ASSERT_EQ(waiter.join(), 1U);
    eventfd_t count = 0;
    ::eventfd_read(first, &count);
  }
}

using detail::Custody;
using detail::Edges;

// Two ends that no Descriptor owns, and whose closes are announced.
struct BareSockets {
  BareSockets() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    near = detail::os::Fd{ends[0]};
    far = detail::os::Fd{ends[1]};
  }
  BareSockets(const BareSockets&) = delete;
  BareSockets& operator=(const BareSockets&) = delete;
  ~BareSockets() { edges().forget(near.get()); }

  [[nodiscard]] Edges& edges() const { return Edges::of(near.get()); }
  [[nodiscard]] detail::Interest interest(short events = POLLIN) const {
    return {near.get(), events, edges().mark()};
  }

  detail::os::Fd near;
  detail::os::Fd far;
};

std::errc await_one_edge(const detail::Interest& interest) {
  return detail::await_edge({&interest, 1}, Custody::until_forgotten, detail::never);
}

void hold_until_waiting(Runtime& runtime, long count) {
  hold_until([&] {
    return std::ranges::count_if(runtime.fibers(), [](const FiberInfo& fiber) {
             return fiber.waits_for.find("descriptor") != std::string::npos;
           }) == count;
  });
}

// How many of the process's epoll sets hold that number.
int sets_that_hold(int fd) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fdinfo"}) {
    std::ifstream file{entry.path()};
    for (std::string word; file >> word;) {
      if (word == "tfd:" && file >> word && word == std::to_string(fd)) ++count;
    }
  }
  return count;
}

HEARTH_SUITE(EdgeWaits, 1U, 2U);

TEST_P(EdgeWaits, ADescriptorStaysInASetOnlyInTheCustodyOfOneWhoWillForgetIt) {
  const BareSockets pair;
  const int fd = pair.near.get();
  send_plainly(pair.far.get(), "x");
  const detail::Interest input = pair.interest();
  EXPECT_EQ(
      run([&] { return detail::await_edge({&input, 1}, Custody::for_the_wait, detail::never); }),
      detail::no_error);
  EXPECT_EQ(sets_that_hold(fd), 0);
  for (const bool forgets : {false, true, false}) {
    EXPECT_EQ(run([&] { return await_one_edge(pair.interest()); }), detail::no_error);
    EXPECT_EQ(sets_that_hold(fd), 1);
    forgets ? pair.edges().forget(fd) : pair.edges().unwatch(fd, detail::Direction::read);
    EXPECT_EQ(sets_that_hold(fd), 0);
  }
}

TEST_P(EdgeWaits, AnEdgeSinceAnyMarkEndsTheWait) {
  const BareSockets quiet;
  const BareSockets used;
  const std::array interests{quiet.interest(), used.interest()};
  send_plainly(used.far.get(), "x");
  run([&] {
    EXPECT_EQ(await_one_edge(interests[1]), detail::no_error);
    EXPECT_NE(used.edges().mark(), interests[1].since);
    EXPECT_EQ(detail::await_edge(interests, Custody::until_forgotten, detail::never),
              detail::no_error);
    EXPECT_EQ(
        detail::await_edge({interests.data(), 1}, Custody::until_forgotten, detail::from_now(1ms)),
        std::errc::timed_out);
    EXPECT_EQ(detail::await_edge({}, Custody::until_forgotten, detail::from_now(1ms)),
              std::errc::timed_out);
  });
}

TEST_P(EdgeWaits, ForgettingWakesEveryWaiterAndUnwatchingStrandsNone) {
  const BareSockets pair;
  for (const bool forgets : {true, false}) {
    std::vector<Task<std::errc>> waiters(50);
    for (auto& each : waiters)
      each = runtime().spawn([&] { return await_one_edge(pair.interest()); });
    hold_until_waiting(runtime(), 50);
    forgets ? pair.edges().forget(pair.near.get())
            : pair.edges().unwatch(pair.near.get(), detail::Direction::read);
    if (!forgets) ::shutdown(pair.far.get(), SHUT_WR);
    for (auto& each : waiters) EXPECT_EQ(each.join(), detail::no_error);
  }
  EXPECT_TRUE(pair.edges().has_ended());
  pair.edges().forget(pair.near.get());
  EXPECT_FALSE(pair.edges().has_ended());
}

TEST_P(EdgeWaits, InputDoesNotEndAWaitForAHangUp) {
  const BareSockets pair;
  const detail::Interest end = pair.interest(POLLRDHUP);
  auto waiter = runtime().spawn([&] { return await_one_edge(end); });
  hold_until_waiting(runtime(), 1);
  send_plainly(pair.far.get(), "x");
  hold_until([&] { return pair.edges().mark() != end.since; });
  hold_until_waiting(runtime(), 1);
  ::shutdown(pair.far.get(), SHUT_WR);
  EXPECT_EQ(waiter.join(), detail::no_error);
}

TEST_P(EdgeWaits, UrgentDataEndsAWaitForIt) {
  const Connection tcp;
  pollfd entry{tcp.far.native_handle(), POLLPRI, 0};
  auto waiter = runtime().spawn([&] { return wait_ready({&entry, 1}).value(); });
  hold_until_waiting(runtime(), 1);
  ASSERT_EQ(::send(tcp.near.native_handle(), "!", 1, MSG_OOB), 1);
  EXPECT_EQ(waiter.join(), 1U);
  EXPECT_EQ(entry.revents, POLLPRI);
}

TEST_P(EdgeWaits, AWaiterThatLeavesStrandsNoneOfAnotherRuntime) {
  for (const bool reader_leaves : {false, true}) {
    Connection tcp;
    const auto wait = [&](bool reads) {
      return reads ? read_text(tcp.far).error() : wait_readable(tcp.far.native_handle()).error();
    };
    auto stayer = runtime().spawn([&] { return wait(!reader_leaves); });
    hold_until_waiting(runtime(), 1);
    {
      Runtime other{options()};
      auto leaver = other.spawn([&] { return wait(reader_leaves); });
      hold_until_waiting(other, 1);
      leaver.cancel();
      EXPECT_EQ(leaver.join(), std::errc::operation_canceled);
    }
    send_plainly(tcp.near.native_handle(), "x");
    EXPECT_FALSE(stayer.join());
  }
}

TEST_P(EdgeWaits, ANumberThatWasClosedUnderAWaiterServesItsNextFile) {
  const detail::os::Fd number = detail::os::make_eventfd();
  const auto wait = [&] { return wait_readable(number.get()); };
  const auto first = runtime().spawn(wait);
  hold_until_waiting(runtime(), 1);
  ASSERT_EQ(::dup2(detail::os::make_eventfd().get(), number.get()), number.get());
  auto second = runtime().spawn(wait);
  hold_until_waiting(runtime(), 2);
  ::eventfd_write(number.get(), 1);
  EXPECT_TRUE(second.join());
}

TEST_P(EdgeWaits, AChildThatForgetsANumberLeavesItsParentsWaitAlone) {
  const BareSockets pair;
  auto waiter = runtime().spawn([&] { return await_one_edge(pair.interest()); });
  hold_until_waiting(runtime(), 1);
  const pid_t child = ::fork();
  if (child == 0) {
    pair.edges().forget(pair.near.get());
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  send_plainly(pair.far.get(), "x");
  EXPECT_EQ(waiter.join(), detail::no_error);
}

TEST_P(EdgeWaits, AFileThatEpollCannotWatchIsRefused) {
  const BareSockets pair;
  const detail::os::Fd file{::open("/dev/null", O_RDONLY | O_CLOEXEC)};
  const std::array interests{pair.interest(),
                             detail::Interest{file.get(), POLLIN, Edges::of(file.get()).mark()}};
  EXPECT_EQ(
      run([&] { return detail::await_edge(interests, Custody::for_the_wait, detail::never); }),
      std::errc::not_supported);
  EXPECT_EQ(sets_that_hold(pair.near.get()), 0);
}

TEST(EdgeTable, HasANumberOnlyOnceItIsMade) {
  constexpr int unused = 1 << 29;
  EXPECT_EQ(Edges::find(unused), nullptr);
  const Edges* made = Edges::try_of(unused);
  ASSERT_NE(made, nullptr);
  EXPECT_EQ(Edges::find(unused), made);
  EXPECT_EQ(made->mark(), Edges::Mark{});
  EXPECT_EQ(Edges::try_of(-1), nullptr);
}

TEST(WriteWithoutSignal, ReportsAGoneReaderAndAFlagThatTheKernelLacks) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const detail::os::Fd writer{ends[1]};
  char byte = 'x';
  const iovec part{&byte, 1};
  constexpr int unknown_flag = 1 << 30;
  EXPECT_EQ(detail::write_without_signal(writer.get(), {&part, 1}, unknown_flag), -EOPNOTSUPP);
  EXPECT_EQ(detail::write_without_signal(writer.get(), {&part, 1}, 0), 1);
  ::close(ends[0]);
  EXPECT_EQ(detail::write_without_signal(writer.get(), {&part, 1}, 0), -EPIPE);
}

}  // namespace
}  // namespace hearth::test
