// Signals reach the right thread, at a point where it is not running, and none is lost.
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <csetjmp>
#include <cstring>
#include <latch>
#include <numeric>
#include <vector>

#include "fixture.hpp"

namespace threads {
namespace {

// Records the thread on which a signal was last handled.
class Witness {
 public:
  explicit Witness(int number, int flags = 0)
      : handler_(number, [this](auto&) { thread_ = gettid(); }, flags, everything()) {}

  pid_t take() { return thread_.exchange(0); }
  pid_t await() {
    until([&] { return thread_ != 0; });
    return take();
  }

 private:
  // Unlike sigfillset, this includes the signal of cancellation, which must not unwind the handler.
  static sigset_t everything() {
    sigset_t set;
    std::memset(&set, 0xff, sizeof set);
    return set;
  }

  std::atomic<pid_t> thread_;
  Handler handler_;
};

// Sends a single signal to a thread that does `activity` until it is told to stop, or is cancelled.
void expect_delivery(const std::function<void(const std::atomic<bool>&)>& activity, int flags = 0) {
  Witness witness(SIGUSR1, flags);
  std::atomic<pid_t> id;
  std::atomic<bool> stop;
  Thread target([&] {
    id = gettid();
    settle();
    activity(stop);
  });
  until([&] { return id != 0; });
  linger();
  target.signal(SIGUSR1);
  EXPECT_EQ(witness.await(), id);
  stop = true;
  target.cancel();
}

THREAD_TEST(Signals, ReachAThreadInEachKindOfWait) {
  for_each_wait([](const auto& wait) {
    for (const int flags : {0, SA_RESTART}) expect_delivery([&](auto&) { wait(); }, flags);
  });
}

THREAD_TEST(Signals, ReachAThreadThatComputes) { expect_delivery(spin_until); }
THREAD_TEST(Signals, ReachAThreadBetweenWaits) { expect_delivery(await); }

THREAD_TEST(Signals, ReachAThreadThatWaitsForAMutexWithoutLettingItIn) {
  Witness witness(SIGUSR1);
  std::mutex mutex;
  std::unique_lock held(mutex);
  std::atomic<bool> entered;
  const Thread waiter([&] { entered = std::unique_lock(mutex).owns_lock(); });
  linger();
  waiter.signal(SIGUSR1);
  witness.await();
  linger();
  EXPECT_FALSE(entered);
  held.unlock();
}

THREAD_TEST(Signals, RaiseRunsTheHandlerBeforeItReturns) {
  Witness witness(SIGUSR1);
  must(raise(SIGUSR1));
  EXPECT_EQ(witness.take(), gettid());
}

THREAD_TEST(Signals, AHandlerNeverRunsBesideItsThread) {
  std::atomic<long> progress;
  std::atomic<int> handled;
  std::atomic<int> overlaps;
  const Handler handler(SIGUSR1, [&](auto&) {
    const long before = progress;
    nap(100us);
    if (progress != before) ++overlaps;
    ++handled;
  });
  std::atomic<bool> stop;
  Thread target([&] {
    while (!stop) {
      if (++progress % 5000 == 0) settle();
    }
  });
  for (int sent = 1; sent <= 30; ++sent) {
    target.signal(SIGUSR1);
    until([&] { return handled == sent; });
  }
  stop = true;
  target.join();
  EXPECT_EQ(overlaps, 0);
}

THREAD_TEST(Signals, AHandlerMayEndTheWaitThatItInterrupts) {
  const Channel channel(Kind::pipe);
  const Handler handler(SIGUSR1, [&](auto&) { channel.put('h'); }, SA_RESTART);
  const Thread reader([&] { EXPECT_EQ(channel.get(), 'h'); });
  linger();
  reader.signal(SIGUSR1);
}

THREAD_TEST(Signals, OneThatIsIgnoredOrBlockedDoesNotInterruptAWait) {
  const Mask mask(SIG_BLOCK, SIGUSR1);
  const Channel channel(Kind::tcp);
  const Thread reader([&] { EXPECT_EQ(channel.get(), 'x'); });
  linger();
  reader.signal(SIGUSR1);
  reader.signal(SIGWINCH);
  linger();
  channel.put();
}

TEST(Masks, ArePrivateAndInherited) {
  on_threads(4, [](int index) {
    const Mask mask(index % 2 == 0 ? SIG_BLOCK : SIG_UNBLOCK, SIGUSR1);
    linger();
    EXPECT_EQ(is_blocked(SIGUSR1), index % 2 == 0);
    on_thread([&] { EXPECT_EQ(is_blocked(SIGUSR1), index % 2 == 0); });
  });
}

THREAD_TEST(Masks, HoldASignalUntilTheCallThatUnblocksIt) {
  Witness witness(SIGUSR1);
  const Mask blocked(SIG_BLOCK, SIGUSR1);
  on_thread([target = pthread_self()] { pthread_kill(target, SIGUSR1); });
  settle();
  sigset_t pending;
  sigpending(&pending);
  EXPECT_EQ(sigismember(&pending, SIGUSR1), 1);
  settle();
  EXPECT_EQ(witness.take(), 0);
  const Mask unblocked(SIG_UNBLOCK, SIGUSR1);
  EXPECT_EQ(witness.take(), gettid());
}

THREAD_TEST(Masks, OfSigsuspendAndPpollLastForTheCall) {
  Witness witness(SIGUSR1);
  const Mask blocked(SIG_BLOCK, SIGUSR1);
  const sigset_t none = signal_set({});
  for (const bool by_ppoll : {false, true}) {
    const Thread sender([target = pthread_self()] { pthread_kill(target, SIGUSR1); });
    settle();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): on Linux the mask belongs to the thread.
    EXPECT_EQ(by_ppoll ? ppoll(nullptr, 0, nullptr, &none) : sigsuspend(&none), -1);
    EXPECT_EQ(witness.take(), gettid());
    EXPECT_TRUE(is_blocked(SIGUSR1));
  }
}

TEST(ProcessSignals, GoToTheOneThreadThatAllowsThem) {
  const Mask blocked(SIG_BLOCK, SIGUSR1);
  Witness witness(SIGUSR1, SA_RESTART);
  const Channel channel(Kind::pipe);
  std::atomic<pid_t> willing;
  const Crowd readers(4, [&](int index) {
    const Mask mask(index == 2 ? SIG_UNBLOCK : SIG_BLOCK, SIGUSR1);
    if (index == 2) willing = gettid();
    settle();
    channel.get();
  });
  until([&] { return willing != 0; });
  for (int turn = 0; turn < 5; ++turn) {
    linger();
    kill(getpid(), SIGUSR1);
    EXPECT_EQ(witness.await(), willing);
  }
  for (int reader = 0; reader < 4; ++reader) channel.put();
}

// The signal has no handler, so any thread that failed to block it would end the process.
TEST(ProcessSignals, ThatAllThreadsBlockGoToSigwait) {
  const Mask blocked(SIG_BLOCK, SIGTERM);
  const Thread waiter([] {
    const sigset_t set = signal_set({SIGTERM});
    int number = 0;
    EXPECT_EQ(sigwait(&set, &number), 0);
    EXPECT_EQ(number, SIGTERM);
  });
  on_thread([] { kill(getpid(), SIGTERM); });
}

// This one is ignored by default, so any thread that failed to block it would discard it.
TEST(ProcessSignals, SigurgStaysPendingForSigwait) {
  const Mask blocked(SIG_BLOCK, SIGURG);
  on_thread([] {
    kill(getpid(), SIGURG);
    linger();
    const sigset_t set = signal_set({SIGURG});
    const timespec at_once{};
    EXPECT_EQ(sigtimedwait(&set, nullptr, &at_once), SIGURG);
  });
}

THREAD_TEST(Signals, ASignalfdGivesTheReadingThreadItsOwn) {
  const Mask blocked(SIG_BLOCK, SIGUSR1);
  const sigset_t set = signal_set({SIGUSR1});
  const Fd fd(signalfd(-1, &set, 0));
  const Thread reader([&] {
    pollfd entry{fd, POLLIN, 0};
    EXPECT_EQ(poll(&entry, 1, -1), 1);
    signalfd_siginfo info{};
    EXPECT_EQ(read(fd, &info, sizeof info), sizeof info);
    EXPECT_EQ(info.ssi_signo, SIGUSR1);
  });
  linger();
  reader.signal(SIGUSR1);
}

THREAD_TEST(Signals, ASignalfdInAnEpollSetIsReadyForTheWaitingThreadsOwn) {
  const Mask blocked(SIG_BLOCK, SIGUSR1);
  const sigset_t set = signal_set({SIGUSR1});
  const Fd fd(signalfd(-1, &set, 0));
  std::atomic<bool> is_watching;
  const Thread waiter([&] {
    const Fd epoll(epoll_create1(0));
    epoll_event event{EPOLLIN, {}};
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
    settle();
    is_watching = true;
    EXPECT_EQ(epoll_wait(epoll, &event, 1, -1), 1);
  });
  await(is_watching);
  linger();
  waiter.signal(SIGUSR1);
}

THREAD_TEST(Signals, RealTimeOnesArriveInOrderWithTheirValues) {
  std::array<int, 200> values{};
  std::atomic<size_t> count;
  const Handler handler(
      SIGRTMIN, [&](const siginfo_t& info) { values.at(count++) = info.si_value.sival_int; });
  std::array<int, 200> sent{};
  std::iota(sent.begin(), sent.end(), 1);
  Thread target([&] { until([&] { return count == sent.size(); }); });
  for (const int value : sent) {
    EXPECT_EQ(pthread_sigqueue(target.handle(), SIGRTMIN, {value}), 0);
    if (value % 8 == 0) settle();
  }
  target.join();
  EXPECT_EQ(values, sent);
}

THREAD_TEST(Signals, SiglongjmpLeavesABlockedReadAndTheSocketStillWorks) {
  const Channel channel(Kind::tcp);
  sigjmp_buf escape;
  const Handler handler(SIGUSR1, [&](auto&) { siglongjmp(escape, 1); });
  std::atomic<int> reads;
  const Thread reader([&] {
    static_cast<void>(sigsetjmp(escape, 1));
    settle();
    ++reads;
    EXPECT_EQ(channel.get(), 'x');
  });
  for (int turn = 1; turn <= 3; ++turn) {
    until([&] { return reads == turn; });
    linger();
    reader.signal(SIGUSR1);
  }
  until([&] { return reads == 4; });
  channel.put();
}

class ForbiddenPage {
 public:
  ~ForbiddenPage() { munmap(start_, 1); }
  void* start() const { return start_; }
  volatile char& byte() const { return *static_cast<char*>(start_); }

 private:
  void* start_ = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

THREAD_TEST(Faults, AHandlerMayMendThePage) {
  const ForbiddenPage page;
  std::atomic<pid_t> handled_on;
  const Handler handler(SIGSEGV, [&](const siginfo_t& info) {
    handled_on = gettid();
    mprotect(info.si_addr, 1, PROT_READ | PROT_WRITE);
  });
  settle();
  page.byte() = 'm';
  EXPECT_EQ(+page.byte(), 'm');
  EXPECT_EQ(handled_on, gettid());
}

THREAD_TEST(Faults, AHandlerMayJumpAwayAgainAndAgain) {
  const ForbiddenPage page;
  sigjmp_buf escape;
  std::atomic<int> faults;
  const Handler handler(SIGSEGV, [&](const siginfo_t& info) {
    if (info.si_addr == page.start()) ++faults;
    siglongjmp(escape, 1);
  });
  static_cast<void>(sigsetjmp(escape, 1));
  settle();
  if (faults < 5) page.byte() = 1;
  EXPECT_EQ(faults, 5);
  EXPECT_FALSE(is_blocked(SIGSEGV));
}

THREAD_TEST(Faults, AThreadThatHandlesItsOwnKeepsItsMaskWhileSignalsArrive) {
  const ForbiddenPage page;
  const Handler mender(
      SIGSEGV, [](const siginfo_t& info) { mprotect(info.si_addr, 1, PROT_READ | PROT_WRITE); });
  std::atomic<int> signals;
  const Handler counter(SIGUSR1, [&](auto&) { ++signals; });
  std::atomic<bool> is_over;
  const Thread faulter([&] {
    while (signals < 500 && !is_blocked(SIGTERM)) {
      must(mprotect(page.start(), 1, PROT_NONE));
      settle();
      page.byte() = 1;
    }
    EXPECT_FALSE(is_blocked(SIGTERM));
    is_over = true;
  });
  faulter.signal_until(SIGUSR1, [&] { return is_over.load(); });
}

class AlternateStack {
 public:
  AlternateStack() {
    const stack_t stack{bytes_.data(), 0, bytes_.size()};
    must(sigaltstack(&stack, nullptr));
  }
  ~AlternateStack() {
    const stack_t none{nullptr, SS_DISABLE, 0};
    sigaltstack(&none, nullptr);
  }
  bool in_use() const {
    const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    return frame - reinterpret_cast<uintptr_t>(bytes_.data()) < bytes_.size();
  }

 private:
  std::vector<char> bytes_ = std::vector<char>(128 << 10);
};

THREAD_TEST(AlternateStacks, AreUsedOnlyByHandlersThatAskAndOnlyOnTheirThread) {
  const AlternateStack stack;
  for (const int flags : {0, SA_ONSTACK}) {
    std::atomic<bool> used;
    std::atomic<bool> handled;
    const auto look = [&](auto&) {
      settle();
      used = stack.in_use();
      handled = true;
    };
    const Handler handler(SIGUSR1, look, flags);
    on_thread([target = pthread_self()] { pthread_kill(target, SIGUSR1); });
    await(handled);
    EXPECT_EQ(used, flags == SA_ONSTACK);
    on_thread([] { must(raise(SIGUSR1)); });
    EXPECT_FALSE(used);
  }
}

int descend(int above) {
  const volatile int depth = above + 1;
  return depth < 0 ? 0 : descend(depth) + depth;
}

THREAD_TEST(AlternateStacks, StayWithAThreadThatIsInterruptedAsItComputes) {
  const AlternateStack stack;
  std::atomic<bool> computes;
  std::atomic<bool> used;
  std::atomic<bool> handled;
  const auto look = [&](auto&) {
    used = stack.in_use();
    handled = true;
  };
  const Handler handler(SIGUSR1, look, SA_ONSTACK);
  const Thread sender([&, target = pthread_self()] {
    await(computes);
    pthread_kill(target, SIGUSR1);
  });
  settle();
  computes = true;
  spin_until(handled);
  EXPECT_TRUE(used);
}

THREAD_TEST(AlternateStacks, LetAThreadSurviveAnOverflow) {
  const AlternateStack stack;
  sigjmp_buf escape;
  std::atomic<bool> used;
  const auto flee = [&](auto&) {
    used = stack.in_use();
    siglongjmp(escape, 1);
  };
  const Handler handler(SIGSEGV, flee, SA_ONSTACK);
  settle();
  if (sigsetjmp(escape, 1) == 0) descend(0);
  settle();
  EXPECT_TRUE(used);
}

struct sigaction action_of(int number) {
  struct sigaction action{};
  must(sigaction(number, nullptr, &action));
  return action;
}

THREAD_TEST(Actions, ReadBackAsTheyWereSet) {
  constexpr int all_flags = SA_RESTART | SA_ONSTACK | SA_NODEFER | SA_SIGINFO;
  const struct sigaction before = action_of(SIGUSR2);
  for (const int flags : {0, SA_RESTART, SA_ONSTACK | SA_NODEFER, SA_SIGINFO}) {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    action.sa_flags = flags;
    action.sa_mask = signal_set({SIGHUP});
    must(sigaction(SIGUSR2, &action, nullptr));
    settle();
    const struct sigaction found = action_of(SIGUSR2);
    EXPECT_EQ(found.sa_handler, action.sa_handler);
    EXPECT_EQ(found.sa_flags & all_flags, flags);
    EXPECT_EQ(sigismember(&found.sa_mask, SIGHUP), 1);
    EXPECT_EQ(sigismember(&found.sa_mask, SIGINT), 0);
  }
  must(sigaction(SIGUSR2, &before, nullptr));
  EXPECT_EQ(action_of(SIGUSR2).sa_handler, SIG_DFL);
}

THREAD_TEST(Actions, AOneShotHandlerRunsAndIsThenForgotten) {
  Witness witness(SIGUSR1, static_cast<int>(SA_RESETHAND));
  on_thread([target = pthread_self()] { pthread_kill(target, SIGUSR1); });
  EXPECT_EQ(witness.await(), gettid());
  EXPECT_EQ(action_of(SIGUSR1).sa_handler, SIG_DFL);
}

// The first run of a handler raises `inner`. Returns the order of entries and exits.
std::string nesting(int inner, int flags, sigset_t mask) {
  std::string order;
  std::atomic<int> exits;
  const auto body = [&](auto&) {
    order += '(';
    settle();
    if (order.size() == 1) must(raise(inner));
    order += ')';
    ++exits;
  };
  const Handler first(SIGUSR1, body, flags, mask);
  const Handler second(SIGUSR2, body);
  Thread target([&] { until([&] { return exits == 2; }); });
  linger();
  target.signal(SIGUSR1);
  target.join();
  return order;
}

THREAD_TEST(Actions, TheMaskAndNodeferDecideWhetherHandlersNest) {
  EXPECT_EQ(nesting(SIGUSR1, 0, {}), "()()");
  EXPECT_EQ(nesting(SIGUSR1, SA_NODEFER, {}), "(())");
  EXPECT_EQ(nesting(SIGUSR2, 0, {}), "(())");
  EXPECT_EQ(nesting(SIGUSR2, 0, signal_set({SIGUSR2})), "()()");
}

// glibc signals every thread to make it change its own ids. Only root can really change them.
[[noreturn]] void change_group_under_threads() {
  const gid_t group = geteuid() == 0 ? 1 : getegid();
  const Channel channel(Kind::pipe);
  std::atomic<bool> changed;
  std::atomic<int> right;
  std::latch started(9);
  on_threads(9, [&](int index) {
    started.arrive_and_wait();
    if (index == 0) {
      linger();
      must(setegid(group));
      must(setuid(getuid()));
      changed = true;
      channel.put();
      channel.put();
    } else if (index % 3 == 0) {
      must(channel.get());
    } else {
      index == 1 ? spin_until(changed) : await(changed);
    }
    settle();
    struct stat owner{};
    must(fstat(new_socket(Kind::udp), &owner));
    if (getegid() == group && owner.st_gid == group) ++right;
  });
  _exit(right);
}

TEST(Credentials, ChangeInEveryThread) {
  EXPECT_EXIT(change_group_under_threads(), testing::ExitedWithCode(9), "");
}

TEST(Profiling, TheTimerInterruptsTheThreadThatWorks) {
  const Mask blocked(SIG_BLOCK, SIGPROF);
  thread_local std::atomic<int> samples;
  std::atomic<int> all_samples;
  const Handler handler(SIGPROF, [&](auto&) {
    ++samples;
    ++all_samples;
  });
  on_thread([&] {
    const Mask unblocked(SIG_UNBLOCK, SIGPROF);
    const itimerval often{{0, 1000}, {0, 1000}};
    const itimerval never{};
    must(setitimer(ITIMER_PROF, &often, nullptr));
    for (long step = 0; all_samples < 3; ++step) {
      if (step % 200'000 == 0) settle();
    }
    must(setitimer(ITIMER_PROF, &never, nullptr));
    EXPECT_GE(samples, 3);
  });
}

}  // namespace
}  // namespace threads
