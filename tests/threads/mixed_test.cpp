// Threads beside hearth's own calls, in a program that links hearth::threads. What a process has
// settled about its threads lasts, so each test has a process of its own.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include <hearth/cooperative.hpp>

#include "os/clock.hpp"
#include "os/own_descriptors.hpp"
#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"
#include "threads/keeper.hpp"
#include "threads/support.hpp"

// It has no unwind tables, so it is not patched, and names the kernel thread that really runs it.
extern "C" pid_t unhooked_gettid();
asm(R"(
  .pushsection .text
  .balign 4
  unhooked_gettid:
)"
#ifdef __x86_64__
    "mov $186, %eax; syscall; ret\n"
#else
    "mov x8, #178; svc #0; ret\n"
#endif
    ".popsection");

namespace hearth::test {
namespace {

using testing::HasSubstr;
using threads::must;

bool is_on_worker() { return unhooked_gettid() != ::gettid(); }

void go_to_worker() { threads::until(is_on_worker); }

// A named thread that begins on a worker.
std::jthread start_thread(const char* name, std::function<void()> body) {
  return std::jthread{[name, body = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name);
    go_to_worker();
    body();
  }};
}

// Threads then leave at every wait, so one that a busy machine has sent back does not stay there.
template <class Body>
void with_eager_threads(Body body) {
  in_own_process([&] {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet
    ::setenv("HEARTH_EAGER", "1", 1);
    body();
  });
}

struct Ends {
  Ends() {
    std::array<int, 2> ends{};
    must(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()));
    near = threads::Fd{ends[0]};
    far = threads::Fd{ends[1]};
  }

  threads::Fd near;
  threads::Fd far;
};

[[gnu::noinline]] char receive_one_byte(int fd) {
  char byte = 0;
  return ::read(fd, &byte, 1) == 1 ? byte : '\0';
}

// Returns once the thread of that name has been in one wait on the runtime for `least`.
FiberInfo waiting_thread(const Runtime& runtime, const std::string& name,
                         std::chrono::milliseconds least = 20ms) {
  for (;; threads::linger()) {
    for (const FiberInfo& fiber : runtime.fibers()) {
      if (fiber.name.ends_with("(" + name + ")") && fiber.state == FiberInfo::State::waiting &&
          fiber.waits_for != "its kernel thread" && fiber.duration >= least) {
        return fiber;
      }
    }
  }
}

// --- hearth's own calls ---

TEST(Mixed, ToHearthsCallsAThreadIsAPlainThread) {
  with_eager_threads([] {
    Runtime runtime;
    start_thread("caller", [&] {
      const pid_t id = ::gettid();
      EXPECT_THROW(spawn([] {}).join(), std::logic_error);
      go_to_worker();
      EXPECT_NE(runtime.run(::gettid), id);
      go_to_worker();
      Event may_end;
      Task<bool> task = runtime.spawn([&] { return may_end.wait().has_value(); });
      EXPECT_EQ(may_end.wait_for(1ms).error(), std::errc::timed_out);
      may_end.set();
      EXPECT_TRUE(task.join());
      EXPECT_EQ(::gettid(), id);
    }).join();
  });
}

TEST(Mixed, ThreadsAndFibersShareAMutexAndAChannel) {
  with_eager_threads([] {
    constexpr int rounds = 200;
    Runtime runtime;
    Mutex mutex;
    int next = 0;
    Channel<int> numbers{0};
    const auto produce = [&] {
      for (int i = 0; i < rounds; ++i) {
        const std::lock_guard lock{mutex};
        numbers.send(next++).value();
      }
    };
    const auto consume = [&](int first, int end) {
      for (int number = first; number < end; ++number) EXPECT_EQ(numbers.recv().value(), number);
    };
    const std::array producers{start_thread("first", produce), start_thread("second", produce)};
    const std::array tasks{runtime.spawn(produce), runtime.spawn(produce)};
    runtime.run([&] { consume(0, 2 * rounds); });
    start_thread("consumer", [&] { consume(2 * rounds, 4 * rounds); }).join();
  });
}

// Another fiber is ready, so the wakeup is left to a poll that the worker never gets to.
TEST(Mixed, AKernelThreadIsWokenThoughItsWakerThenHoldsTheOnlyWorker) {
  for (const Options& options :
       {Options{.workers = 1, .spare_threads = 0}, Options{.workers = 1, .spare_threads = 1},
        Options{.workers = 1, .policy = Policy::parse("never-migrate"), .spare_threads = 1}}) {
    in_own_process([&] {
      Runtime runtime{options};
      sem_t posted{};
      must(::sem_init(&posted, 0, 0));
      std::atomic<bool> has_woken{false};
      const auto post_and_spin = [&] {
        ::sem_post(&posted);
        while (!has_woken) {
        }
      };
      const auto waker = runtime.spawn([&] {
        Scope scope;
        scope.spawn([&] {
          while (!has_woken) this_fiber::yield();
        });
        this_fiber::sleep_for(20ms);
        cooperative(post_and_spin).value();
      });
      EXPECT_EQ(::sem_wait(&posted), 0);
      has_woken = true;
    });
  }
}

TEST(Mixed, AThreadAndAFiberTalkOverATcpStream) {
  with_eager_threads([] {
    Runtime runtime;
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    Task<void> echo = runtime.spawn([&] {
      TcpStream stream = listener.accept().value();
      stream.write_all(read_to_end(stream)).value();
    });
    start_thread("client", [&] {
      const std::vector<std::byte> sent = pattern(too_much_to_buffer);
      TcpStream stream = TcpStream::connect(listener.local_address()).value();
      {
        const Deadline limit{2ms};
        EXPECT_EQ(read_text(stream).error(), std::errc::timed_out);
      }
      stream.write_all(sent).value();
      stream.shutdown_write().value();
      EXPECT_TRUE(read_to_end(stream) == sent);
    }).join();
    echo.join();
  });
}

TEST(Mixed, AThreadOnAWorkerMayMakeAndEndARuntime) {
  with_eager_threads([] {
    start_thread("owner", [] {
      for (int i = 0; i < 3; ++i) {
        Runtime runtime;
        go_to_worker();
        EXPECT_EQ(runtime.run([i] { return i; }), i);
        go_to_worker();
      }
    }).join();
  });
}

// --- The program's own Runtime ---

TEST(Mixed, ThreadsShowInTheRuntimesCountsAndTrace) {
  with_eager_threads([] {
    Runtime runtime;
    runtime.start_trace();
    start_thread("sleeper", [&] {
      for (const Stats before = runtime.stats(); (runtime.stats() - before).wakeups < 100;)
        threads::nap(100us);
    }).join();
    EXPECT_THAT(runtime.stop_trace(), testing::ContainsRegex(R"("name":"thread [0-9]+ )"));
    EXPECT_GE(runtime.stats().spawned, 1U);
    EXPECT_THAT(runtime.prometheus_text(),
                testing::ContainsRegex("\nhearth_wakeups_total[^ ]* [1-9]"));
  });
}

TEST(Mixed, ADumpShowsAWaitingThreadWithItsOwnStack) {
  with_eager_threads([] {
    const Runtime runtime;
    const Ends ends;
    std::atomic<pid_t> id = 0;
    const std::jthread reader = start_thread("reader", [&] {
      id = ::gettid();
      EXPECT_EQ(receive_one_byte(ends.near), 'x');
    });
    const FiberInfo fiber = waiting_thread(runtime, "reader");
    EXPECT_EQ(fiber.name, "thread " + std::to_string(id) + " (reader)");
    EXPECT_THAT(fiber.to_string(), testing::ContainsRegex("receive_one_byte.*start_thread"));
    EXPECT_THAT(runtime.dump(),
                testing::AllOf(HasSubstr(fiber.name), HasSubstr("receive_one_byte")));
    send_plainly(ends.far, "x");
  });
}

TEST(Mixed, ARuntimeWithOneWorkerIsLeftToItsFibers) {
  with_eager_threads([] {
    const Runtime runtime{{.workers = 1}};
    start_thread("sleeper", [] {}).join();
    EXPECT_EQ(runtime.stats().spawned, 0U);
  });
}

TEST(Mixed, AReadGoesOnWhenTheRuntimeEndsAndItsThreadFindsAnother) {
  with_eager_threads([] {
    const Ends ends;
    std::optional<Runtime> runtime{std::in_place};
    const std::jthread reader = start_thread("reader", [&] {
      EXPECT_EQ(receive_one_byte(ends.near), 'x');
      go_to_worker();
    });
    waiting_thread(*runtime, "reader");
    runtime.reset();
    send_plainly(ends.far, "x");
  });
}

TEST(Mixed, AWriteGoesOnFromWhereItWasWhenTheRuntimeEnds) {
  with_eager_threads([] {
    const Ends ends;
    const std::vector<std::byte> sent = pattern(too_much_to_buffer);
    std::optional<Runtime> runtime{std::in_place};
    const std::jthread writer = start_thread("writer", [&] {
      EXPECT_EQ(::write(ends.near, sent.data(), sent.size()), std::ssize(sent));
    });
    waiting_thread(*runtime, "writer");
    runtime.reset();
    std::vector<std::byte> got(sent.size());
    EXPECT_EQ(::recv(ends.far, got.data(), got.size(), MSG_WAITALL), std::ssize(got));
    EXPECT_TRUE(got == sent);
  });
}

TEST(Mixed, ThreadsMoveToARuntimeThatIsMadeLater) {
  with_eager_threads([] {
    const Ends ends;
    const std::jthread reader = start_thread("reader", [&] {
      send_plainly(ends.near, "r");
      EXPECT_EQ(receive_one_byte(ends.near), 'a');
      go_to_worker();
      EXPECT_EQ(receive_one_byte(ends.near), 'b');
    });
    EXPECT_EQ(receive_one_byte(ends.far), 'r');
    const Runtime runtime;
    send_plainly(ends.far, "a");
    waiting_thread(runtime, "reader");
    send_plainly(ends.far, "b");
  });
}

// `wait` waits for an hour, and returns what was left of that when a signal came.
void expect_time_to_run_on(const std::function<Clock::duration()>& wait) {
  ASSERT_NE(std::signal(SIGUSR1, [](int /*signal*/) {}), SIG_ERR);
  std::optional<Runtime> runtime{std::in_place};
  Clock::duration left{};
  std::jthread waiter = start_thread("waiter", [&] { left = wait(); });
  const FiberInfo before_end = waiting_thread(*runtime, "waiter", 200ms);
  runtime.reset();
  ::pthread_kill(waiter.native_handle(), SIGUSR1);
  waiter.join();
  EXPECT_LE(left, forever - before_end.duration);
  EXPECT_GT(left, forever / 2);
}

TEST(Mixed, ASleepIsNotRestartedWhenTheRuntimeEnds) {
  with_eager_threads([] {
    expect_time_to_run_on([] {
      timespec time = threads::to_timespec(forever);
      EXPECT_EQ(::nanosleep(&time, &time), -1);
      EXPECT_EQ(errno, EINTR);
      return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
    });
  });
}

TEST(Mixed, ASelectsTimeoutIsNotRestartedWhenTheRuntimeEnds) {
  with_eager_threads([] {
    const Ends ends;
    expect_time_to_run_on([&] {
      fd_set input{};
      FD_SET(ends.near, &input);
      timeval time{forever / 1s, 0};
      EXPECT_EQ(::select(ends.near + 1, &input, nullptr, nullptr, &time), -1);
      EXPECT_EQ(errno, EINTR);
      return std::chrono::seconds{time.tv_sec} + std::chrono::microseconds{time.tv_usec};
    });
  });
}

// --- Threads that are better off on their kernel threads ---

TEST(Mixed, AThreadThatComputesIsSentBackWithItsRegisters) {
  in_own_process([] {
    start_thread("computer", [] {
      const pid_t own = ::gettid();
      double sum = 0;
      long steps = 0;
      for (; unhooked_gettid() != own; ++steps) sum += 0.5;
      EXPECT_EQ(sum, static_cast<double>(steps) / 2);
    }).join();
  });
}

TEST(Mixed, AThreadThatLivesInFilesStaysOnItsKernelThreadUntilItsWorkChanges) {
  in_own_process([] {
    Scratch directory;
    const threads::Fd file{::open(directory.write("data", "x").c_str(), O_RDONLY)};
    start_thread("filer", [&] {
      constexpr int rounds = 1000;
      int on_workers = 0;
      for (int i = 0; i < rounds; ++i) {
        char byte = 0;
        EXPECT_EQ(::pread(file, &byte, 1, 0), 1);
        EXPECT_FALSE(is_on_worker());
        threads::settle();
        on_workers += is_on_worker() ? 1 : 0;
      }
      EXPECT_LE(on_workers, rounds / 50);
      go_to_worker();
    }).join();
  });
}

TEST(Mixed, ThreadsGoBackWhileOthersThatComputeCrowdTheirWorkerOut) {
  in_own_process([] {
    ::setenv("HEARTH_WORKERS", "1", 1);  // NOLINT(concurrency-mt-unsafe): one thread so far
    const auto is_crowded = [] {
      return detail::keeper::crowding().keeps_threads_back(detail::os::now());
    };
    const auto compute = [](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    };
    std::vector<std::jthread> crowd(4 * std::size_t{std::thread::hardware_concurrency()});
    for (std::jthread& each : crowd) each = std::jthread{compute};
    std::atomic<bool> has_seen_it{false};
    const auto take_turns = [&] {
      while (!is_crowded() && !has_seen_it) ::sched_yield();
      has_seen_it = true;
      const bool was_crowded = is_crowded();
      ::sched_yield();
      EXPECT_FALSE(was_crowded && is_on_worker() && is_crowded());
      for (std::jthread& each : crowd) each.request_stop();
      go_to_worker();
    };
    const std::array pair{start_thread("first", take_turns), start_thread("second", take_turns)};
  });
}

// --- Threads that want hearth out of the way ---

// One thread does `act` twice, and then `check`. Another is in a read on a worker meanwhile.
void expect_hearth_to_stand_aside(const std::string& why, const std::function<void()>& act,
                                  const std::function<void()>& check) {
  testing::internal::CaptureStderr();
  const Ends ends;
  const auto expect_to_stay_back = [] {
    for (int i = 0; i < 20; ++i) {
      threads::settle();
      EXPECT_FALSE(is_on_worker());
    }
  };
  std::jthread bystander = start_thread("bystander", [&] {
    send_plainly(ends.near, "r");
    EXPECT_EQ(receive_one_byte(ends.near), 'x');
    EXPECT_GT(::syscall(SYS_getppid), 0);
    expect_to_stay_back();
  });
  EXPECT_EQ(receive_one_byte(ends.far), 'r');
  start_thread("actor", [&] {
    act();
    act();
    expect_to_stay_back();
    check();
  }).join();
  send_plainly(ends.far, "x");
  bystander.join();
  std::jthread{expect_to_stay_back}.join();
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "hearth: this program runs on kernel threads, since " + why + "\n");
}

TEST(Mixed, AThreadsSeccompFilterBindsItAlone) {
  with_eager_threads([] {
    expect_hearth_to_stand_aside(
        "it restricts its own system calls", [] { forbid(SYS_getppid, EPERM); },
        [] { EXPECT_EQ(::syscall(SYS_getppid), -1); });
  });
}

TEST(Mixed, AThreadThatUnsharesHasDescriptorsOfItsOwn) {
  with_eager_threads([] {
    const Ends ends;
    bool has_own = false;  // a container may forbid it
    const auto close_own = [&] {
      if (has_own) ::close(ends.far);
    };
    expect_hearth_to_stand_aside(
        "it gives a thread descriptors or namespaces of its own",
        [&] { has_own = ::unshare(CLONE_FILES) == 0; }, close_own);
    EXPECT_EQ(::write(ends.far, "y", 1), 1);
  });
}

TEST(Mixed, AThreadMayTakeOneOfHearthsDescriptorNumbers) {
  with_eager_threads([] {
    const Ends ends;
    int number = -1;
    const auto take = [&] {
      if (number < 0) number = detail::os::own_descriptors::first_from(0).value_or(-1);
      EXPECT_EQ(must(::dup2(ends.far, number)), number);
    };
    expect_hearth_to_stand_aside("it wants a descriptor number that hearth was using", take,
                                 [&] { send_plainly(number, "y"); });
    EXPECT_EQ(receive_one_byte(ends.near), 'y');
    EXPECT_EQ(::close(number), 0);
  });
}

}  // namespace
}  // namespace hearth::test
