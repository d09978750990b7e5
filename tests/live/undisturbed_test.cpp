// One fiber's I/O, or its process's state, beside everything else.
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Undisturbed, 1U);

TEST_P(Undisturbed, AWriterThatWaitsForRoomIsNotWokenAgainAndAgainByAHalfClose) {
  Connection tcp;
  const auto writer = runtime().spawn([&] { tcp.far.write_all(pattern(too_much_to_buffer)); });
  tcp.near.shutdown_write().value();
  const auto activity = [&] { return runtime().stats().wakeups + runtime().stats().parks; };
  std::uint64_t before = 0;
  do {
    before = activity();
    std::this_thread::sleep_for(50ms);
  } while (activity() != before ||
           runtime().fibers().at(0).waits_for.find("room") == std::string::npos);
}

TEST_P(Undisturbed, AnotherFibersInputDoesNotInterruptASystemCall) {
  Connection tcp;
  const detail::os::Fd set{::epoll_create1(EPOLL_CLOEXEC)};
  run([&] {
    const auto reader = spawn([&] { read_text(tcp.far); });
    this_fiber::sleep_for(2ms);
    const std::jthread writer{[&] {
      std::this_thread::sleep_for(10ms);
      send_plainly(tcp.near.native_handle(), "x");
    }};
    epoll_event event{};
    EXPECT_EQ(::epoll_wait(set.get(), &event, 1, 60), 0);
  });
}

TEST_P(Undisturbed, OpenSocketsWorkWhenTheProcessIsOutOfDescriptors) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  in_own_process([] {
    Runtime runtime{options()};
    Connection tcp;
    const auto use = [&] {
      for (const bool is_borrowed : {false, true}) {
        const std::jthread writer{[&] {
          std::this_thread::sleep_for(5ms);
          send_plainly(tcp.near.native_handle(), "x");
        }};
        EXPECT_TRUE(!is_borrowed || wait_readable(tcp.far.native_handle()));
        EXPECT_EQ(read_text(tcp.far), "x");
      }
    };
    rlimit few{};
    ::getrlimit(RLIMIT_NOFILE, &few);
    few.rlim_cur = 3;
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &few), 0);
    runtime.run(use);
    use();
    const std::jthread closer{[&] {
      std::this_thread::sleep_for(5ms);
      tcp.far.close();
    }};
    EXPECT_EQ(read_text(tcp.far).error(), std::errc::bad_file_descriptor);
  });
}

TEST_P(Undisturbed, MoreFibersMayWaitOnOneBorrowedDescriptorThanEpollSetsCanNest) {
  const detail::os::Fd stop = detail::os::make_eventfd();
  run([&] {
    Scope scope;
    for (int i = 0; i < 150; ++i) {
      scope.spawn({.priority = Priority::high}, [&] { EXPECT_TRUE(wait_readable(stop.get())); });
    }
    this_fiber::sleep_for(5ms);
    detail::os::signal_eventfd(stop);
    scope.join();
  });
}

TEST_P(Undisturbed, ALargeReadFromThePageCacheLetsOtherFibersRun) {
  Scratch directory;
  std::vector<std::byte> buffer(too_much_to_buffer);
  File file = File::open(directory.write("large", std::string(buffer.size(), 'x'))).value();
  run([&] {
    const std::uint64_t before = runtime().stats().wakeups;
    EXPECT_EQ(file.read_at(0, buffer), buffer.size());
    EXPECT_GT(runtime().stats().wakeups, before) << "it was copied on the worker";
  });
}

TEST_P(Undisturbed, FilesDoNotWaitBehindAUsersBlockingCalls) {
  Options narrow = options();
  narrow.blocking_threads = 1;
  restart(narrow);
  const Scratch directory;
  std::atomic<bool> is_written{false};
  run([&] {
    const auto hog = spawn([&] { return blocking([&] { hold_until(is_written); }); });
    this_fiber::yield();
    File file = File::open(directory.path() / "new", File::Mode::create_new).value();
    EXPECT_TRUE(file.write_all_at(0, bytes("text")));
    is_written = true;
  });
}

TEST(InheritedMask, DoesNotHideASignalFromSignals) {
  in_own_process([] {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGTERM);
    ::pthread_sigmask(SIG_BLOCK, &mask, nullptr);
    {
      Signals signals = Signals::catching({SIGTERM}).value();
      EXPECT_EQ(std::raise(SIGTERM), 0);
      EXPECT_EQ(signals.wait(), SIGTERM);
    }
    Result<Signals> signals = std::errc::invalid_argument;
    std::jthread{[&] { signals = Signals::catching({SIGTERM}); }}.join();
    ::kill(::getpid(), SIGTERM);
    EXPECT_EQ(signals.value().wait(), SIGTERM) << "though the thread that asked has ended";
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    EXPECT_EQ(sigismember(&mask, SIGTERM), 1);
  });
}

using InTheKernel = WorkersAlone;
INSTANTIATE_TEST_SUITE_P(, InTheKernel, on_workers(2U), testing::PrintToStringParamName());

// vfork() holds its thread as a slow fsync would. The child ends once the reader has its byte.
TEST_P(InTheKernel, AnIdleWorkerServesTheSocketsOfOneInAnUninterruptibleCall) {
  if (sanitized() || emulated()) GTEST_SKIP() << "vfork() is a plain fork() here";
  Connection tcp;
  std::atomic<bool> has_read{false};
  run([&] {
    auto neighbour = spawn({.worker = this_fiber::worker()}, [&] {
      this_fiber::sleep_for(5ms);
      const int socket = tcp.near.native_handle();
      // NOLINTBEGIN(*vfork*,*Vfork*,*unsafe-functions)
      const pid_t child = ::vfork();
      if (child == 0) {
        ::send(socket, "x", 1, 0);
        while (!has_read) ::usleep(100);
        ::_exit(0);
      }
      // NOLINTEND(*vfork*,*Vfork*,*unsafe-functions)
      ::waitpid(child, nullptr, 0);
    });
    EXPECT_EQ(read_text(tcp.far), "x");
    has_read = true;
    neighbour.join();
  });
}

}  // namespace
}  // namespace hearth::test
