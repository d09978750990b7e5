// Scenes about the waits that need no descriptor: futexes, locks and sleeps.
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include <climits>
#include <mutex>

#include "differential.hpp"

namespace threads {
namespace {

constexpr uint32_t any_bit = FUTEX_BITSET_MATCH_ANY;

// The fourth argument is a timeout for some operations, and a count for others.
template <class Fourth = long>
long futex(const void* word, int operation, int value, Fourth fourth = 0,
           const void* other = nullptr, uint32_t last = 0) {
  return syscall(SYS_futex, word, operation, value, fourth, other, last);
}

int pick_scope(Script& script) {
  const bool shared = script.one_in(4);
  Script::note(shared ? "  shared futex" : "  private futex");
  return shared ? 0 : FUTEX_PRIVATE_FLAG;
}

// Adapts the functions that return an error number.
long with_errno(int error) {
  errno = error;
  return error == 0 ? 0 : -1;
}

}  // namespace

void futex_wait(Script& script) {
  const int scope = pick_scope(script);
  const int word = 0;
  const size_t form = script.below(3);
  const auto waiting = [&](int expected, std::chrono::milliseconds time) {
    constexpr std::array names{"WAIT", "WAIT_BITSET", "WAIT_BITSET realtime"};
    constexpr std::array operations{FUTEX_WAIT, FUTEX_WAIT_BITSET,
                                    FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME};
    const timespec limit =
        form == 0 ? to_timespec(time) : after(time, form == 1 ? CLOCK_MONOTONIC : CLOCK_REALTIME);
    return Step{names.at(form) +
                    (" for " + std::to_string(expected) + " ms " + std::to_string(time.count())),
                [=, &word] {
                  return futex(&word, operations.at(form) | scope, expected,
                               time < 0ms ? nullptr : &limit, nullptr, any_bit);
                }};
  };
  const Step waking{"WAKE until one wakes", [&] {
                      until([&] { return futex(&word, FUTEX_WAKE | scope, 1) == 1; });
                      return 0;
                    }};
  script.run(waiting(1, script.pick({-1ms, 0ms})));
  script.run(waiting(0, script.pick({0ms, 1ms})));
  // A raw futex call is not a cancellation point.
  script.wait(waiting(0, -1ms), waking, Endings(restartable).first(restartable.size() - 1));
  script.wait(waiting(0, 1h), waking, Endings(unrestartable).first(unrestartable.size() - 1));
  script.run("WAKE nobody", [&] { return futex(&word, FUTEX_WAKE | scope, INT_MAX); });
}

void futex_counts(Script& script) {
  const int scope = pick_scope(script);
  const int lobby = 0;
  const int hall = 0;
  int annex = 0;
  std::vector<size_t> waiters(1 + script.below(Script::actors - 1));
  for (size_t& waiter : waiters) {
    const auto bits = script.pick<uint32_t>({1, 2, 3, any_bit});
    waiter = script.start({"WAIT_BITSET " + std::to_string(bits), [=, &lobby] {
                             return futex(&lobby, FUTEX_WAIT_BITSET | scope, 0, 0L, nullptr, bits);
                           }});
  }
  // A requeue counts the waiters without waking them, so after this all are known to be waiting.
  script.run("CMP_REQUEUE until all have moved", [&] {
    long moved = 0;
    until([&] {
      moved += must(futex(&lobby, FUTEX_CMP_REQUEUE | scope, 0, long{INT_MAX}, &hall));
      return moved >= std::ssize(waiters);
    });
    return moved;
  });
  script.run("WAKE the old word", [&] { return futex(&lobby, FUTEX_WAKE | scope, INT_MAX); });

  // The order of the queue is unknown, so only the first wake can choose by bits.
  const auto bits = script.pick<uint32_t>({1, 2, 4});
  if (script.one_in(2)) {
    script.run("WAKE_BITSET " + std::to_string(bits),
               [&] { return futex(&hall, FUTEX_WAKE_BITSET | scope, INT_MAX, 0L, nullptr, bits); });
  }
  const int count = script.pick({0, 1, 2});
  const auto expected = script.pick<uint32_t>({0, 1});
  const uint32_t add_five = FUTEX_OP(FUTEX_OP_ADD, 5U, FUTEX_OP_CMP_EQ, expected);
  const std::vector<Step> steps{
      {"WAKE", [&] { return futex(&hall, FUTEX_WAKE | scope, count); }},
      {"WAKE in the other scope",
       [&] { return futex(&hall, FUTEX_WAKE | (scope ^ FUTEX_PRIVATE_FLAG), count); }},
      {"REQUEUE", [&] { return futex(&hall, FUTEX_REQUEUE | scope, count, 1L, &annex); }},
      {"CMP_REQUEUE",
       [&] { return futex(&hall, FUTEX_CMP_REQUEUE | scope, count, 2L, &annex, expected); }},
      {"WAKE_OP", [&] { return futex(&hall, FUTEX_WAKE_OP | scope, 1, 1L, &annex, add_five); }}};
  Script::note("  count " + std::to_string(count) + " expected " + std::to_string(expected));
  for (int turn = 0; turn < 2; ++turn) script.run(steps[script.below(steps.size())]);
  Script::note("  second word " + std::to_string(annex));

  script.run("WAKE the rest", [&] { return futex(&hall, FUTEX_WAKE | scope, INT_MAX); });
  script.run("WAKE the requeued", [&] { return futex(&annex, FUTEX_WAKE | scope, INT_MAX); });
  for (const size_t waiter : waiters) script.finish(waiter);
}

void bad_futexes(Script& script) {
  const int scope = pick_scope(script);
  const std::array<int, 2> words{};
  const int* const word = words.data();
  const char* const misaligned = reinterpret_cast<const char*>(word) + 1;
  const auto malformed = script.pick<timespec>({{-1, 0}, {0, -1}, {0, 1'000'000'000}});
  const int wait = FUTEX_WAIT | scope;
  const int wake = FUTEX_WAKE | scope;
  const std::vector<Step> steps{
      {"WAIT on null", [&] { return futex(nullptr, wait, 0); }},
      {"WAKE on null", [&] { return futex(nullptr, wake, 1); }},
      {"WAIT misaligned", [&] { return futex(misaligned, wait, 0); }},
      {"WAKE misaligned", [&] { return futex(misaligned, wake, 1); }},
      {"WAIT with a bad time", [&] { return futex(word, wait, 0, &malformed); }},
      {"WAIT with an unmapped time", [&] { return futex(word, wait, 0, 8L); }},
      {"WAIT_BITSET with no bits", [&] { return futex(word, FUTEX_WAIT_BITSET | scope, 0); }},
      {"WAKE_BITSET with no bits", [&] { return futex(word, FUTEX_WAKE_BITSET | scope, 1); }},
      {"WAKE with a clock", [&] { return futex(word, wake | FUTEX_CLOCK_REALTIME, 1); }},
      {"REQUEUE -1", [&] { return futex(word, FUTEX_REQUEUE | scope, 1, -1L, &words[1]); }},
      {"WAKE_OP on null", [&] { return futex(word, FUTEX_WAKE_OP | scope, 1, 1L); }},
      {"an unknown operation", [&] { return futex(word, 99 | scope, 0); }}};
  for (const Step& step : steps) {
    if (script.one_in(2)) script.run(step);
  }
}

void locks(Script& script) {
  sem_t semaphore{};
  sem_init(&semaphore, 0, 0);
  const Step posting{"sem_post", [&] { return sem_post(&semaphore); }};
  const timespec distant = after(1h, CLOCK_REALTIME);
  script.wait({"sem_wait", [&] { return sem_wait(&semaphore); }}, posting, restartable);
  script.wait({"sem_timedwait", [&] { return sem_timedwait(&semaphore, &distant); }}, posting,
              unrestartable);
  script.run("sem_trywait", [&] { return sem_trywait(&semaphore); });

  // The directing thread holds the mutex, since the thread that unlocks must be the owner.
  std::timed_mutex mutex;
  std::unique_lock held(mutex);
  script.run("try_lock_for", [&] { return static_cast<long>(mutex.try_lock_for(200us)); });
  const size_t waiter = script.start(
      {"lock", [&] { return static_cast<long>(std::unique_lock(mutex).owns_lock()); }});
  nap(script.pick({0us, 300us}));
  held.unlock();
  script.finish(waiter);
}

void sleeps(Script& script) {
  static constexpr std::array endings{Ending::signal, Ending::restart_interrupts, Ending::cancel};
  const clockid_t clock = script.pick({CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME});
  const int flags = script.pick({0, TIMER_ABSTIME});
  timespec left{};
  const auto sleeping = [&](timespec time) {
    return Step{"clock_nanosleep " + std::to_string(clock) + " flags " + std::to_string(flags),
                [=, &left] { return with_errno(clock_nanosleep(clock, flags, &time, &left)); }};
  };
  const auto length = [&](std::chrono::nanoseconds time) {
    return flags == 0 ? to_timespec(time) : after(time, clock);
  };

  const auto began = now(CLOCK_MONOTONIC);
  script.run(sleeping(length(500us)));
  if (now(CLOCK_MONOTONIC) - began < 500us) Script::note("  WOKE EARLY");
  script.run(sleeping(script.pick<timespec>({{0, 0}, {-1, 0}, {0, 1'000'000'000}})));
  script.wait(sleeping(length(90min)), {}, Endings(endings).first(2));
  Script::note("  hours left " + std::to_string(left.tv_sec / 3600));

  script.wait(script.pick<Step>({sleeping(length(1h)),
                                 {"pause", pause},
                                 {"sleep for ever", [] { return nap(std::chrono::years(290)); }},
                                 {"poll nothing", [] { return poll(nullptr, 0, -1); }}}),
              {}, endings);
  timeval limit{0, 300};
  script.run("select nothing", [&] { return select(0, nullptr, nullptr, nullptr, &limit); });
  Script::note("  microseconds left " + std::to_string(limit.tv_usec));
}

}  // namespace threads
