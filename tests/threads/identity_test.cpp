// What belongs to a thread stays with it across its waits.
#include <execinfo.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <ucontext.h>

#include <algorithm>
#include <cfenv>
#include <latch>
#include <memory>
#include <set>
#include <vector>

#include "fixture.hpp"

namespace threads {
namespace {

// Each of several threads sets a value, and reads it back after all the others have set theirs.
void expect_private(const std::function<void(int)>& set, const std::function<int()>& get) {
  constexpr int size = 4;
  std::latch all_set(size);
  on_threads(size, [&](int index) {
    set(index);
    all_set.arrive_and_wait();
    for (int turn = 0; turn < 5; ++turn) {
      settle();
      EXPECT_EQ(get(), index);
    }
  });
}

TEST(Identity, ThreadLocalsArePrivate) {
  thread_local int value = -1;
  expect_private([](int index) { value = index; }, [] { return value; });
}

TEST(Identity, ErrnoIsPrivateAndOutlastsAWaitThatSucceeds) {
  on_threads(4, [](int index) {
    for (int turn = 0; turn < 20; ++turn) {
      errno = 1000 + index;
      settle();
      EXPECT_EQ(errno, 1000 + index);
    }
  });
}

TEST(Identity, NamesArePrivate) {
  expect_private(
      [](int index) { pthread_setname_np(pthread_self(), std::to_string(index).c_str()); },
      [] {
        std::array<char, 16> text{};
        prctl(PR_GET_NAME, text.data());
        return std::stoi(text.data());
      });
}

TEST(Identity, RoundingModesArePrivate) {
  static constexpr std::array modes{FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  expect_private([](int index) { std::fesetround(modes.at(static_cast<size_t>(index))); },
                 [] {
                   // Arithmetic shows the vector unit's mode, which fegetround may not read.
                   const volatile double tiny = 1e-30;
                   const bool up = 1 + tiny > 1;
                   EXPECT_EQ(up, std::fegetround() == FE_UPWARD);
                   return std::ranges::find(modes, std::fegetround()) - modes.begin();
                 });
}

TEST(Identity, FloatingPointFlagsArePrivate) {
  expect_private(
      [](int index) {
        std::feclearexcept(FE_ALL_EXCEPT);
        volatile double value = 0;
        if (index % 2 == 1) value = 1 / value;
        if (index / 2 == 1) value = 0 * (1e308 * (value + 10) * 10);
      },
      [] {
        return (std::fetestexcept(FE_DIVBYZERO) != 0 ? 1 : 0) +
               (std::fetestexcept(FE_INVALID) != 0 ? 2 : 0);
      });
}

TEST(Identity, NicenessIsPrivate) {
  const int base = getpriority(PRIO_PROCESS, 0);
  if (base > 16) GTEST_SKIP() << "the process is already too nice";
  expect_private([&](int index) { must(setpriority(PRIO_PROCESS, 0, base + index)); },
                 [&] { return getpriority(PRIO_PROCESS, 0) - base; });
}

TEST(Identity, DestructorsOfThreadLocalsAndKeysRunOnTheThreadAndMayWait) {
  static constexpr auto record = [](void* where) {
    settle();
    *static_cast<pid_t*>(where) = gettid();
  };
  pthread_key_t key{};
  ASSERT_EQ(pthread_key_create(&key, record), 0);
  pid_t own = 0;
  pid_t by_key = 0;
  pid_t by_local = 0;
  on_thread([&] {
    own = gettid();
    thread_local const std::unique_ptr<pid_t, decltype(record)> local(&by_local);
    pthread_setspecific(key, &by_key);
    settle();
    EXPECT_EQ(pthread_getspecific(key), &by_key);
  });
  EXPECT_EQ(by_key, own);
  EXPECT_EQ(by_local, own);
  pthread_key_delete(key);
}

TEST(Identity, IdsAreDistinctAndStable) {
  std::array<pid_t, 8> ids{};
  std::latch all_alive(ids.size());
  on_threads(ids.size(), [&](int index) {
    const pid_t id = ids.at(static_cast<size_t>(index)) = gettid();
    all_alive.arrive_and_wait();
    settle();
    EXPECT_EQ(gettid(), id);
    std::array<char, 64> link{};
    settle();
    must(readlink("/proc/thread-self", link.data(), link.size() - 1));
    EXPECT_TRUE(std::string(link.data()).ends_with("/" + std::to_string(id))) << link.data();
  });
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), ids.size());
}

THREAD_TEST(Identity, SelfIsWhatTheCreatorWasGiven) {
  pthread_t self{};
  Thread thread([&] { self = pthread_self(); });
  thread.join();
  EXPECT_EQ(self, thread.handle());
}

THREAD_TEST(Identity, JoinGivesTheValueOfPthreadExit) {
  int value = 0;
  EXPECT_EQ(Thread([&] { pthread_exit(&value); }).join(), &value);
}

// Returns the CPU time that work in short bursts took, by the clock of the thread that did it.
std::chrono::nanoseconds work_in_bursts() {
  const auto before = now(CLOCK_THREAD_CPUTIME_ID);
  for (int burst = 0; burst < 20; ++burst) {
    settle();
    // This is a chain of 500,000 multiplications, which takes any processor 100 microseconds.
    volatile unsigned product = 1;
    for (int step = 0; step < 500'000; ++step) product = product * product;
  }
  return now(CLOCK_THREAD_CPUTIME_ID) - before;
}

THREAD_TEST(CpuTime, AdvancesWithTheThreadsOwnWorkOnly) {
  const auto before = now(CLOCK_THREAD_CPUTIME_ID);
  std::chrono::nanoseconds worked{};
  on_thread([&] {
    // However busy the machine is, this much work dwarfs what the idle thread is charged.
    worked = work_in_bursts();
    EXPECT_GE(worked, 2ms);
    while (worked >= 2ms && worked < 60ms) worked += work_in_bursts();
  });
  EXPECT_LT(now(CLOCK_THREAD_CPUTIME_ID) - before, worked / 2);
}

THREAD_TEST(CpuTime, LeavesOutEachOfTheWaitsInOneCall) {
  const Channel channel(Kind::unix_stream);
  const std::string bytes(2 << 20, 'x');
  const Thread reader([&] {
    std::string part(32 << 10, '\0');
    for (size_t left = bytes.size(); left != 0; nap(4ms))
      left -= static_cast<size_t>(must(read(channel.in, part.data(), part.size())));
  });
  const auto began = now(CLOCK_MONOTONIC);
  const auto before = now(CLOCK_THREAD_CPUTIME_ID);
  settle();
  EXPECT_EQ(write(channel.out, bytes.data(), bytes.size()), std::ssize(bytes));
  EXPECT_LT(now(CLOCK_THREAD_CPUTIME_ID) - before, (now(CLOCK_MONOTONIC) - began) / 2);
}

THREAD_TEST(CpuTime, IsVisibleToOtherThreadsAndToGetrusage) {
  clockid_t clock{};
  ASSERT_EQ(pthread_getcpuclockid(pthread_self(), &clock), 0);
  const auto worked = work_in_bursts();
  on_thread([&] { EXPECT_GE(now(clock), worked); });
  rusage usage{};
  must(getrusage(RUSAGE_THREAD, &usage));
  const auto length = [](timeval time) { return (time.tv_sec * 1s) + (time.tv_usec * 1us); };
  EXPECT_GE(length(usage.ru_utime) + length(usage.ru_stime), worked / 2);
}

cpu_set_t allowed_cpus() {
  cpu_set_t set;
  must(sched_getaffinity(0, sizeof set, &set));
  return set;
}

TEST(Affinity, AThreadSeesTheMaskOfItsCreator) {
  const cpu_set_t outer = allowed_cpus();
  on_thread([&] {
    const cpu_set_t inner = allowed_cpus();
    EXPECT_TRUE(CPU_EQUAL(&inner, &outer));
    settle();
    EXPECT_TRUE(CPU_ISSET(static_cast<size_t>(sched_getcpu()), &outer));
  });
}

THREAD_TEST(Affinity, APinnedThreadRunsOnItsCpuWhoeverPinnedIt) {
  const cpu_set_t allowed = allowed_cpus();
  int tried = 0;
  for (size_t cpu = 0; cpu < CPU_SETSIZE && tried < 4; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    ++tried;
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    const auto pin = [&](pthread_t thread) {
      EXPECT_EQ(pthread_setaffinity_np(thread, sizeof one, &one), 0);
    };
    for (const bool by_itself : {true, false}) {
      on_thread([&] {
        const pthread_t self = pthread_self();
        by_itself ? pin(self) : on_thread([&] { pin(self); });
        for (int turn = 0; turn < 5; ++turn) {
          settle();
          EXPECT_EQ(sched_getcpu(), cpu) << "by itself: " << by_itself;
        }
      });
    }
  }
}

TEST(Exceptions, StayWithAThreadThatWaitsWhileItUnwindsAndHandles) {
  on_threads(4, [](int index) {
    const auto wait_while_unwinding = [](const int*) {
      linger();
      EXPECT_EQ(std::uncaught_exceptions(), 1);
    };
    try {
      try {
        const std::unique_ptr<const int, decltype(wait_while_unwinding)> guard(&index);
        throw std::runtime_error(std::to_string(index));
      } catch (...) {
        linger();
        throw;
      }
    } catch (const std::runtime_error& error) {
      EXPECT_EQ(error.what(), std::to_string(index));
    }
  });
}

THREAD_TEST(Stack, ABacktraceIsTheSameBeforeAndAfterAWait) {
  std::array<std::vector<void*>, 2> traces;
  for (auto& trace : traces) {
    trace.resize(64);
    trace.resize(static_cast<size_t>(backtrace(trace.data(), 64)));
    settle();
  }
  ASSERT_GE(traces[0].size(), 4U);
  EXPECT_TRUE(
      std::equal(traces[0].begin() + 1, traces[0].end(), traces[1].begin() + 1, traces[1].end()));
}

THREAD_TEST(Stack, TheSmallestIsEnoughToWaitAndToHandleASignal) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, static_cast<size_t>(PTHREAD_STACK_MIN)), 0);
  std::atomic<bool> handled;
  const Handler handler(SIGUSR1, [&](auto&) { handled = true; }, SA_RESTART);
  const Channel channel(Kind::unix_stream);
  std::atomic<int> got;
  {
    const Thread small([&] { got = channel.get(); }, &attributes);
    linger();
    small.signal(SIGUSR1);
    await(handled);
    channel.put('s');
  }
  EXPECT_EQ(got, 's');
  pthread_attr_destroy(&attributes);
}

THREAD_TEST(Stack, OneThatTheUserSuppliesIsUsedAndIsFreeAfterTheJoin) {
  constexpr size_t size = 256 << 10;
  for (int turn = 0; turn < 20; ++turn) {
    void* const stack =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    ASSERT_EQ(pthread_attr_setstack(&attributes, stack, size), 0);
    uintptr_t frame = 0;
    Thread([&] { frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)); }, &attributes)
        .join();
    EXPECT_LT(frame - reinterpret_cast<uintptr_t>(stack), size);
    munmap(stack, size);
    pthread_attr_destroy(&attributes);
  }
}

TEST(Stack, AThreadMayWaitOnAContextOfItsOwn) {
  on_threads(3, [](int) {
    thread_local ucontext_t outer;
    thread_local ucontext_t inner;
    thread_local std::string order;
    std::vector<char> stack(64 << 10);
    getcontext(&inner);
    inner.uc_stack = {stack.data(), 0, stack.size()};
    inner.uc_link = &outer;
    const auto coroutine = [] {
      settle();
      order += 'a';
      swapcontext(&inner, &outer);
      settle();
      order += 'c';
    };
    makecontext(&inner, coroutine, 0);
    swapcontext(&outer, &inner);
    settle();
    order += 'b';
    swapcontext(&outer, &inner);
    EXPECT_EQ(order, "abc");
  });
}

THREAD_TEST(Randomness, ALongRequestIsFilledWhole) {
  std::string bytes(1 << 20, '\0');
  for (int round = 0; round < 10; ++round) {
    settle();
    for (int call = 0; call < 5; ++call)
      ASSERT_EQ(getrandom(bytes.data(), bytes.size(), 0), std::ssize(bytes));
  }
}

}  // namespace
}  // namespace threads
