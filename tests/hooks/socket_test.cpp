// libc's waits for descriptors, inside cooperative().
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/uio.h>
#include <sys/un.h>

#include <functional>
#include <map>

#include "hooks/fixture.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_HOOKED_SUITE(HookedSockets, 1U);

// Each waits for one byte, and returns 1.
std::map<std::string, std::function<long(int)>> waits_for_input() {
  const auto selecting = [](auto call) {
    return [call](int fd) -> long {
      fd_set input{};
      FD_SET(fd, &input);
      const int ready = call(fd + 1, &input);
      return ready == 1 && !FD_ISSET(fd, &input) ? 0 : ready;
    };
  };
  const auto with_part = [](auto call) {
    return [call](int fd) -> long {
      char byte = 0;
      iovec part{&byte, 1};
      return call(fd, part);
    };
  };
  const auto with_entry = [](auto call) {
    return [call](int fd) -> long {
      std::array entries{pollfd{-1, POLLIN, 0}, pollfd{fd, POLLIN, 0}};
      const int ready = call(entries);
      return ready == 1 && entries[1].revents != POLLIN ? 0 : ready;
    };
  };
  return {{"read", with_part([](int fd, iovec& part) { return ::read(fd, part.iov_base, 1); })},
          {"recv", with_part([](int fd, iovec& part) { return ::recv(fd, part.iov_base, 1, 0); })},
          {"readv", with_part([](int fd, iovec& part) { return ::readv(fd, &part, 1); })},
          {"recvmsg", with_part([](int fd, iovec& part) {
             msghdr message{};
             message.msg_iov = &part;
             message.msg_iovlen = 1;
             return ::recvmsg(fd, &message, 0);
           })},
          {"poll", with_entry([](auto& all) { return ::poll(all.data(), 2, -1); })},
          {"ppoll", with_entry([](auto& all) { return ::ppoll(all.data(), 2, nullptr, nullptr); })},
          {"select", selecting([](int end, fd_set* in) { return ::select(end, in, {}, {}, {}); })},
          {"pselect",
           selecting([](int end, fd_set* in) { return ::pselect(end, in, {}, {}, {}, {}); })},
          {"epoll_wait", [](int fd) {
             const Fd set{::epoll_create1(EPOLL_CLOEXEC)};
             epoll_event event{EPOLLIN, {}};
             ::epoll_ctl(set.get(), EPOLL_CTL_ADD, fd, &event);
             return ::epoll_wait(set.get(), &event, 1, -1);
           }}};
}

TEST_P(HookedSockets, EveryWaitForInputLetsOtherFibersRunAndCanBeInterrupted) {
  run([] {
    for (const auto& named : waits_for_input()) {
      SCOPED_TRACE(named.first);
      const SocketPair pair;
      const auto wait = [&] { return named.second(pair.near.get()); };
      EXPECT_EQ(interrupted_outcome_of(wait), -ECANCELED);
      const auto answer = [&] {
        EXPECT_EQ(::fcntl(pair.near.get(), F_GETFL) & O_NONBLOCK, 0);
        send_plainly(pair.far.get(), "x");
      };
      EXPECT_EQ(outcome_of(wait, answer), 1);
    }
  });
}

TEST_P(HookedSockets, AWriteSendsEverythingAndAReadMayWaitForAll) {
  run([] {
    const SocketPair pair;
    const std::vector<std::byte> sent = pattern(std::size_t{4} << 20U);
    std::vector<std::byte> got(sent.size());
    const auto receive = [&] {
      return ::recv(pair.far.get(), got.data(), got.size(), MSG_WAITALL);
    };
    EXPECT_EQ(outcome_of([&] { return ::write(pair.near.get(), sent.data(), sent.size()); },
                         [&] { EXPECT_EQ(outcome_of(receive), std::ssize(sent)); }),
              std::ssize(sent));
    EXPECT_TRUE(got == sent);
  });
}

TEST_P(HookedSockets, SendsThatGoTogetherKeepTheirOwnBytesAndErrors) {
  run([] {
    Scope scope;
    for (int number = 0; number < 40; ++number) {
      scope.spawn([number] {
        SocketPair pair;
        const auto send = [&] {
          return ::send(pair.near.get(), &number, sizeof number, MSG_NOSIGNAL);
        };
        for (int i = 0, got = -1; i < 20; ++i) {
          EXPECT_EQ(outcome_of(send), 4);
          EXPECT_EQ(outcome_of([&] { return ::read(pair.far.get(), &got, sizeof got); }), 4);
          EXPECT_EQ(got, number);
        }
        pair.far = {};
        EXPECT_EQ(outcome_of(send), -EPIPE);
      });
    }
    scope.join();
  });
}

TEST_P(HookedSockets, TheOwnersTimeoutsAndFlagsHold) {
  run([] {
    const SocketPair pair;
    const int fd = pair.near.get();
    char byte = 0;
    pollfd entry{fd, POLLIN, 0};
    EXPECT_EQ(outcome_of([&] { return ::recv(fd, &byte, 1, MSG_DONTWAIT); }), -EAGAIN);
    EXPECT_EQ(outcome_of([&] { return ::poll(&entry, 1, 2); }), 0);

    const timeval limit{0, 2000};
    for (const int name : {SO_RCVTIMEO, SO_SNDTIMEO})
      ::setsockopt(fd, SOL_SOCKET, name, &limit, sizeof limit);
    const Clock::time_point began = Clock::now();
    EXPECT_EQ(outcome_of([&] { return ::read(fd, &byte, 1); }), -EAGAIN);
    EXPECT_GE(Clock::now() - began, 2ms);
    const std::vector<char> much(too_much_to_buffer);
    const auto send_much = [&] { return ::send(fd, much.data(), much.size(), 0); };
    EXPECT_GT(outcome_of(send_much), 0);
    EXPECT_EQ(outcome_of(send_much), -EAGAIN);

    const SocketPair other;
    ::fcntl(other.near.get(), F_SETFL, O_NONBLOCK);
    EXPECT_EQ(outcome_of([&] { return ::read(other.near.get(), &byte, 1); }), -EAGAIN);
    EXPECT_EQ(outcome_of([&] { return ::read(-1, &byte, 1); }), -EBADF);
  });
}

TEST_P(HookedSockets, ConnectAndAcceptMeetOnOneWorker) {
  run([] {
    const Fd listener{::socket(AF_INET, SOCK_STREAM, 0)};
    sockaddr_in at{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* const address = reinterpret_cast<sockaddr*>(&at);
    socklen_t size = sizeof at;
    ASSERT_EQ(::bind(listener.get(), address, size), 0);
    ::getsockname(listener.get(), address, &size);
    const Fd early{::socket(AF_INET, SOCK_STREAM, 0)};
    EXPECT_EQ(outcome_of([&] { return ::connect(early.get(), address, size); }), -ECONNREFUSED);

    ::listen(listener.get(), 1);
    const auto accept = [&] { return ::accept(listener.get(), nullptr, nullptr); };
    EXPECT_EQ(interrupted_outcome_of(accept), -ECANCELED);
    const Fd client{::socket(AF_INET, SOCK_STREAM, 0)};
    const Fd served{static_cast<int>(outcome_of(accept, [&] {
      EXPECT_EQ(outcome_of([&] { return ::connect(client.get(), address, size); }), 0);
    }))};
    EXPECT_GE(served.get(), 0);
    EXPECT_EQ(::fcntl(client.get(), F_GETFL) & O_NONBLOCK, 0);
  });
}

TEST_P(HookedSockets, AConnectToAFullBacklogEndsAtTheDeadlineOrWhenThereIsRoom) {
  run([] {
    const Fd listener{::socket(AF_UNIX, SOCK_STREAM, 0)};
    sockaddr_un at{AF_UNIX, {}};
    auto* const address = reinterpret_cast<sockaddr*>(&at);
    ASSERT_EQ(::bind(listener.get(), address, sizeof at.sun_family), 0);  // the kernel names it
    socklen_t size = sizeof at;
    ::getsockname(listener.get(), address, &size);
    ::listen(listener.get(), 0);
    const auto connect = [&] {
      const Fd client{::socket(AF_UNIX, SOCK_STREAM, 0)};
      return ::connect(client.get(), address, size);
    };
    ASSERT_EQ(outcome_of(connect), 0);
    EXPECT_EQ(interrupted_outcome_of(connect), -ECANCELED);
    EXPECT_EQ(outcome_of(connect, [&] { const Fd served{::accept(listener.get(), {}, {})}; }), 0);
  });
}

TEST_P(HookedSockets, APipesReaderAndWriterWaitAsFibersAndEndAtTheDeadline) {
  run([] {
    const PlainPipe pipe;
    std::vector<char> much(static_cast<std::size_t>(::fcntl(pipe.writer.get(), F_GETPIPE_SZ)) * 2);
    const auto read = [&] { return ::read(pipe.reader.get(), much.data(), much.size()); };
    const auto write = [&] { return ::write(pipe.writer.get(), much.data(), much.size()); };
    EXPECT_EQ(interrupted_outcome_of(read), -ECANCELED);
    const long taken = outcome_of([&] {
      const Deadline limit{2ms};
      return write();
    });
    EXPECT_EQ(taken, std::ssize(much) / 2);
    EXPECT_EQ(interrupted_outcome_of(write), -ECANCELED);
    const auto drain = [&] {
      for (long left = taken + std::ssize(much); left > 0;) left -= outcome_of(read);
    };
    EXPECT_EQ(outcome_of(write, drain), std::ssize(much));
  });
}

// Runs `act` once a fiber on the caller's worker is waiting to read one byte.
template <class Act>
std::pair<long, char> read_while(int fd, Act act) {
  char byte = 0;
  const long outcome =
      outcome_of([&] { return ::read(fd, &byte, 1); }, [&] { cooperative(act).value(); });
  return {outcome, byte};
}

TEST_P(HookedSockets, AShutdownEndsAReaderHoweverSoonTheCloseFollows) {
  run([] {
    SocketPair pair;
    const auto stop = [&] {
      ::shutdown(pair.near.get(), SHUT_RDWR);
      pair.near = {};
    };
    EXPECT_EQ(read_while(pair.near.get(), stop).first, 0);
  });
}

TEST_P(HookedSockets, AReaderKeepsItsConnectionWhenAnotherTakesTheNumber) {
  run([] {
    const SocketPair first;
    const SocketPair second;
    const auto replace = [&] {
      ::dup2(second.near.get(), first.near.get());
      send_plainly(second.far.get(), "2");
      send_plainly(first.far.get(), "1");
    };
    EXPECT_EQ(read_while(first.near.get(), replace), std::pair(1L, '1'));
    EXPECT_EQ(read_while(first.near.get(), [] {}), std::pair(1L, '2'));
  });
}

TEST_P(HookedSockets, APoolKeepsNoConnectionWhoseWaitWasCutShort) {
  ConnectionPool<SocketPair> pool{[] { return Result<SocketPair>{SocketPair{}}; }, nullptr};
  run([&] {
    const auto ask = [](SocketPair& pair) {
      return cooperative([&] {
        const Deadline limit{1ms};
        char byte = 0;
        return ::read(pair.near.get(), &byte, 1);
      });
    };
    EXPECT_EQ(pool.use(ask).value(), -1);
    EXPECT_EQ(pool.stats().idle, 0U);
    pool.use([](SocketPair& /*pair*/) { return cooperative([] {}); }).value();
    EXPECT_EQ(pool.stats().idle, 1U);
  });
}

TEST_P(HookedSockets, ALoopThatNeverHasToWaitIsStillInterruptedAndGivesWay) {
  run([] {
    const SocketPair pair;
    const Fd set{::epoll_create1(EPOLL_CLOEXEC)};
    epoll_event event{EPOLLOUT, {}};
    ::epoll_ctl(set.get(), EPOLL_CTL_ADD, pair.near.get(), &event);
    const auto loop = [&] {
      while (::epoll_wait(set.get(), &event, 1, -1) == 1) {
      }
      return -1;
    };
    EXPECT_EQ(interrupted_outcome_of(loop), -ECANCELED);
  });
}

HEARTH_HOOKED_SUITE(HookedRaces, 2U);

TEST_P(HookedRaces, OfTwoReadersOfAPipeTheLoserStillWaitsAsAFiber) {
  const PlainPipe pipe;
  const Fd& out = pipe.reader;
  const Fd& in = pipe.writer;
  for (int round = 0; round < scaled(500); ++round) {
    const auto read = [&] {
      char byte = 0;
      return cooperative([&] { return ::read(out.get(), &byte, 1); }).value_or(-1);
    };
    Task<long> first = runtime().spawn({.worker = 0}, read);
    Task<long> second = runtime().spawn({.worker = 1}, read);
    std::this_thread::sleep_for(100us);
    ASSERT_EQ(::write(in.get(), "x", 1), 1);
    pollfd entry{out.get(), POLLIN, 0};
    hold_until([&] { return ::poll(&entry, 1, 0) == 0; });
    first.cancel();
    second.cancel();
    EXPECT_EQ(first.join() + second.join(), 0);
  }
}

TEST_P(HookedSockets, ADescriptorsNumberMayBeReusedBetweenWaits) {
  run([] {
    for (int i = 0; i < 20; ++i) {
      const SocketPair pair;
      pollfd entry{pair.near.get(), POLLIN, 0};
      EXPECT_EQ(outcome_of([&] { return ::poll(&entry, 1, -1); },
                           [&] { send_plainly(pair.far.get(), "x"); }),
                1);
    }
  });
}

}  // namespace
}  // namespace hearth::test
