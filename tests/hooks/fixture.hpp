// What the tests of hearth::hooks share. They run on one worker with no spare threads, so a call
// that blocked its thread would keep the fiber that is to end it from running, and hang.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <hearth/cooperative.hpp>

#include "fiber/sanitizers.hpp"
#include "os/fd.hpp"
#include "support/live.hpp"

namespace hearth::test {

using detail::os::Fd;

// ThreadSanitizer leaves no room for the hooks. fallback_test.cpp has what happens instead.
class Hooked : public Live {
 protected:
  void SetUp() override {
    if (detail::sanitizers::has_tsan()) GTEST_SKIP() << "Nothing is patched under ThreadSanitizer.";
    Live::SetUp();
  }
};

#define HEARTH_HOOKED_SUITE(name, ...) \
  using name = Hooked;                 \
  INSTANTIATE_TEST_SUITE_P(, name, on_workers(__VA_ARGS__), testing::PrintToStringParamName())

// In blocking mode, as is the next.
struct SocketPair {
  SocketPair() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) std::abort();
    near = Fd{ends[0]};
    far = Fd{ends[1]};
  }

  Fd near;
  Fd far;
};

struct PlainPipe {
  PlainPipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) std::abort();
    reader = Fd{ends[0]};
    writer = Fd{ends[1]};
  }

  Fd reader;
  Fd writer;
};

// Runs `work` inside cooperative() on that many fibers at once, and gives each its number.
template <class Work>
void cooperate_together(int fibers, Work work) {
  Scope scope;
  for (int number = 0; number < fibers; ++number)
    scope.spawn([&work, number] { cooperative([&] { work(number); }).value(); });
  scope.join();
}

// The call's result inside cooperative(), or minus its errno.
template <class Call>
long outcome_of(Call call) {
  return cooperative([&]() -> long {
           const long result = call();
           return result < 0 ? -errno : result;
         })
      .value();
}

// The same, with `then` run by another fiber once the call has begun.
template <class Call, class Then>
long outcome_of(Call call, Then then) {
  Event begun;
  Task<void> other = spawn([&] {
    const Shield shield;
    begun.wait().value();
    this_fiber::sleep_for(1ms);
    then();
  });
  const long outcome = outcome_of([&] {
    begun.set();
    return call();
  });
  other.join();
  return outcome;
}

// Of a call that must end at a deadline, and at a cancellation, in the same way.
template <class Call>
long interrupted_outcome_of(Call call) {
  const long at_deadline = outcome_of([&] {
    const Deadline limit{2ms};
    return call();
  });
  Event begun;
  Task<long> cancelled = spawn([&] {
    return outcome_of([&] {
      begun.set();
      return call();
    });
  });
  begun.wait().value();
  cancelled.cancel();
  EXPECT_EQ(cancelled.join(), at_deadline);
  return at_deadline;
}

}  // namespace hearth::test
