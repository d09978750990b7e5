#include "support/optimised.hpp"

#include "os/error.hpp"
#include "sched/worker.hpp"

namespace hearth::test {

std::array<ThreadState, 2> state_around(const std::function<void()>& step) {
  const ThreadState before{detail::Worker::current(), detail::os::last_error()};
  step();
  return {before, ThreadState{detail::Worker::current(), detail::os::last_error()}};
}

}  // namespace hearth::test
