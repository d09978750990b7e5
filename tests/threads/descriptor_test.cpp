// Several threads use one descriptor, or one number.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "fixture.hpp"

namespace threads {
namespace {

class EachStream : public testing::TestWithParam<Kind> {
 protected:
  Channel channel{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, EachStream, testing::Values(Kind::tcp, Kind::unix_stream, Kind::pipe),
                         [](const auto& kind) {
                           return kind.param == Kind::unix_stream ? "unix" : name(kind.param);
                         });

// Nothing shows that a call has begun to wait. One that began after its number was taken away gets
// another outcome, so this tries again with a longer pause. A wait that follows the number would
// get that other outcome every time.
int outcome_once_in_time(int wanted, const std::function<int(std::chrono::milliseconds)>& attempt) {
  int got = 0;
  for (auto pause = 2ms; got != wanted && pause < 3s; pause *= 2) got = attempt(pause);
  return got;
}

TEST_P(EachStream, AWaitStaysOnItsFileWhenTheNumberIsClosedAndReused) {
  for (const bool close_first : {false, true}) {
    const auto attempt = [&](auto pause) {
      int got = 0;
      const Channel old(GetParam());
      const Channel next(GetParam());
      const Fd spare(dup(old.in));  // This keeps the write safe if the reader is late.
      Thread reader([&] { got = old.get(); });
      on_thread([&] {
        nap(pause);
        if (close_first) close(old.in);
        must(dup2(next.in, old.in));
        next.put('n');
        linger();
        old.put('o');
      });
      reader.join();
      return got;
    };
    EXPECT_EQ(outcome_once_in_time('o', attempt), 'o') << "closed first: " << close_first;
  }
}

Fd epoll_set_of(int fd, uint32_t label) {
  Fd set(epoll_create1(0));
  epoll_event event{EPOLLIN, {.u32 = label}};
  must(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
  return set;
}

THREAD_TEST(Descriptors, AnEpollWaitKeepsItsSetWhenTheNumberIsClosedAndReused) {
  for (const bool close_first : {false, true}) {
    const auto attempt = [&](auto pause) {
      const Channel channel(Kind::pipe);
      const Fd old = epoll_set_of(channel.in, 'o');
      const Fd next = epoll_set_of(channel.in, 'n');
      epoll_event event{};
      Thread waiter([&] { epoll_wait(old, &event, 1, -1); });
      nap(pause);
      if (close_first) close(old);
      must(dup2(next, old));
      linger();
      channel.put();
      waiter.join();
      return static_cast<int>(event.data.u32);
    };
    EXPECT_EQ(outcome_once_in_time('o', attempt), 'o') << "closed first: " << close_first;
  }
}

// Exits with what a read gives whose number is closed meanwhile, with all those above it.
[[noreturn]] void read_across_close_range() {
  alarm(20);
  _exit(outcome_once_in_time('x', [](auto pause) {
    Channel channel(Kind::unix_stream);
    const int higher = channel.out.release();
    char byte = 0;
    Thread reader([&] { read(higher, &byte, 1); });
    nap(pause);
    closefrom(higher);
    linger();
    send(channel.in, "x", 1, MSG_NOSIGNAL);
    reader.join();
    return byte;
  }));
}

TEST(Descriptors, AWaitOutlastsTheClosingOfARangeThatHasItsNumber) {
  EXPECT_EXIT(read_across_close_range(), testing::ExitedWithCode('x'), "");
}

TEST_P(EachStream, ThePeerSeesTheEndAsSoonAsADescriptorThatWasWaitedOnIsClosed) {
  on_thread([&] {
    pollfd entry{channel.out, POLLIN, 0};
    EXPECT_EQ(poll(&entry, 1, 1), 0);
    channel.out.close();
    // TCP's news travels in a packet, which may take a moment.
    entry = {channel.in, POLLIN, 0};
    EXPECT_EQ(poll(&entry, 1, GetParam() == Kind::tcp ? -1 : 0), 1);
    EXPECT_EQ(channel.get(), 0);
  });
}

TEST_P(EachStream, ReadersShareTheBytesAndAllSeeTheEnd) {
  std::atomic<int> total;
  on_threads(4, [&](int index) {
    if (index > 0) {
      while (must(channel.get()) != 0) ++total;
      return;
    }
    for (int sent = 0; sent < 100; ++sent) {
      channel.put();
      if (sent % 3 == 0) settle();
    }
    until([&] { return total == 100; });
    channel.out.close();
  });
  EXPECT_EQ(total, 100);
}

TEST_P(EachStream, OneWriteReleasesAsManyReadersAsItHasBytes) {
  const Crowd readers(3, [&](int) { EXPECT_EQ(channel.get(), 'x'); });
  linger();
  on_thread([&] { must(write(channel.out, "xxx", 3)); });
}

TEST_P(EachStream, AReadTakesNoMoreThanItAskedFor) {
  const Thread reader([&] {
    EXPECT_EQ(channel.get(), 'a');
    EXPECT_EQ(unread(channel.in), 2);
    EXPECT_EQ(fcntl(channel.in, F_GETFL) & O_NONBLOCK, 0);
  });
  linger();
  must(write(channel.out, "abc", 3));
}

TEST_P(EachStream, StdioHoldsItsLockAcrossAWait) {
  FILE* const stream = fdopen(channel.in.release(), "r");
  ASSERT_NE(stream, nullptr);
  {
    const Crowd readers(2, [&](int) {
      std::array<char, 8> line{};
      EXPECT_STREQ(fgets(line.data(), line.size(), stream), "ab\n");
    });
    for (const char byte : std::string("ab\nab\n")) {
      linger();
      channel.put(byte);
    }
  }
  EXPECT_EQ(fclose(stream), 0);
}

THREAD_TEST(Descriptors, OneThreadMayReadASocketWhileAnotherWaitsToWriteIt) {
  const Channel channel(Kind::unix_stream);
  std::string sent(1 << 20, 'w');
  const Thread writer([&] { EXPECT_EQ(write(channel.in, sent.data(), sent.size()), sent.size()); });
  Thread reader([&] { EXPECT_EQ(channel.get(), 'x'); });
  linger();
  channel.put();
  reader.join();
  std::string received(sent.size(), 0);
  EXPECT_EQ(recv(channel.out, received.data(), received.size(), MSG_WAITALL), sent.size());
  EXPECT_TRUE(received == sent);
}

THREAD_TEST(Descriptors, AResetThatCutsAWriteShortIsReportedByTheNextCall) {
  Channel channel(Kind::tcp);
  const std::string sent(16 << 20, 'w');
  const Thread closer([&] {
    until([&] { return unread(channel.in) > 0; });
    linger();
    channel.in.close();
  });
  settle();
  const ssize_t count = send(channel.out, sent.data(), sent.size(), MSG_NOSIGNAL);
  EXPECT_GT(count, 0);
  EXPECT_LT(count, std::ssize(sent));
  EXPECT_EQ(send(channel.out, "x", 1, MSG_NOSIGNAL), -1);
  EXPECT_EQ(errno, ECONNRESET);
}

// The write stalls for 32 pauses or more, and may stall for 8 at a time.
THREAD_TEST(Descriptors, AUnixSocketsSendTimeoutLimitsEachStallAndNotTheWholeWrite) {
  constexpr int piece = 8192;
  const std::string sent(34 * size_t{piece}, 'w');
  const auto attempt = [&](std::chrono::microseconds pause) {
    Channel channel(Kind::unix_stream);
    const auto limit = 8 * pause;
    must(set_option(channel.out, SO_SNDBUF, piece / 2));
    must(set_option(channel.out, SO_SNDTIMEO, timeval{limit / 1s, (limit % 1s).count()}));
    const Thread reader([&] {
      std::array<char, piece> buffer{};
      while (must(read(channel.in, buffer.data(), buffer.size())) != 0) nap(pause);
    });
    settle();
    const ssize_t count = write(channel.out, sent.data(), sent.size());
    channel.out.close();
    return static_cast<int>(count);
  };
  EXPECT_EQ(outcome_once_in_time(static_cast<int>(sent.size()), attempt), sent.size());
}

THREAD_TEST(Descriptors, ManyAcceptorsServeEachClientOnceAndShutdownEndsThemAll) {
  const Fd listener = listening_socket(Kind::tcp);
  const Crowd acceptors(8, [&](int) {
    for (int number = 0; (number = accept(listener, nullptr, nullptr)) >= 0;) {
      must(write(Fd(number), "x", 1));
    }
    EXPECT_EQ(errno, EINVAL);
  });
  on_threads(4, [&](int) {
    for (int turn = 0; turn < 10; ++turn) {
      const Fd client = new_socket(Kind::tcp);
      must(connect_to(client, listener));
      std::array<char, 2> reply{};
      EXPECT_EQ(recv(client, reply.data(), reply.size(), MSG_WAITALL), 1);
    }
  });
  shutdown(listener, SHUT_RD);
}

THREAD_TEST(Descriptors, APortIsFreeAsSoonAsItsListenerIsClosed) {
  // No other process takes a port on this address, as one might on 127.0.0.1.
  Fd listener = new_socket(Kind::tcp);
  const sockaddr_in host{AF_INET, 0, {htonl(INADDR_LOOPBACK + 0x100)}, {}};
  must(bind(listener, reinterpret_cast<const sockaddr*>(&host), sizeof host));
  must(listen(listener, 1));
  Address address(listener);
  must(set_option(listener, SO_RCVTIMEO, timeval{0, 1000}));
  settle();
  EXPECT_EQ(accept(listener, nullptr, nullptr), -1);
  listener.close();
  EXPECT_EQ(bind(new_socket(Kind::tcp), address.get(), address.size), 0);
}

THREAD_TEST(Descriptors, MoreThreadsThanCpusMayWaitForAFileLock) {
  const Fd file(memfd_create("lock", 0));
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  std::atomic<bool> released;
  must(flock(file, LOCK_EX));
  const Crowd waiters(more_than_cpus(), [&](int) {
    const Fd own(open(path.c_str(), O_RDONLY));
    settle();
    EXPECT_EQ(flock(own, LOCK_EX), 0);
    EXPECT_TRUE(released);
  });
  linger();
  released = true;
  must(flock(file, LOCK_UN));
}

// Exits with the number of descriptors that the process could hold, if waits still work then.
[[noreturn]] void use_every_descriptor() {
  alarm(20);
  const Channel channel(Kind::tcp);
  const Fd listener = listening_socket(Kind::tcp);
  const Fd client = new_socket(Kind::tcp);
  must(connect_to(client, listener));
  const rlimit limit{64, 64};
  must(setrlimit(RLIMIT_NOFILE, &limit));
  int highest = 0;
  for (int number = 0; (number = dup(listener)) >= 0;) highest = number;

  on_thread([&] {
    const Thread reader([&] { must(channel.get()); });
    linger();
    channel.put();
    if (accept(listener, nullptr, nullptr) != -1 || errno != EMFILE) _exit(1);
    close(highest);
    settle();
    _exit(accept(listener, nullptr, nullptr) + 1);
  });
  std::abort();
}

TEST(Descriptors, WaitsWorkAtTheLimitAndAcceptKeepsItsClientUntilThereIsRoom) {
  EXPECT_EXIT(use_every_descriptor(), testing::ExitedWithCode(64), "");
}

}  // namespace
}  // namespace threads
