// What the tests of hearth::hooks share. They run on one worker with no spare threads, so a call
// that blocked its thread would keep the fiber that is to end it from running, and hang.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <hearth/cooperative.hpp>

#include "os/fd.hpp"
#include "support/live.hpp"

namespace hearth::test {

using detail::os::Fd;

// In blocking mode.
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
