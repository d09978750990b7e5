// Waits for descriptors that hearth does not own.
#include <sys/eventfd.h>

#include "os/fd.hpp"
#include "support/live.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(ReadinessRaces, 2U);

// The other worker polls for one that is long in arming its descriptors.
TEST_P(ReadinessRaces, AnEventThatComesWhileTheRestAreBeingArmedEndsTheWait) {
  std::vector<detail::os::Fd> descriptors(400);
  std::vector<pollfd> entries;
  for (detail::os::Fd& each : descriptors) {
    each = detail::os::Fd{::eventfd(0, EFD_CLOEXEC)};
    entries.push_back({each.get(), POLLIN, 0});
  }
  const int first = descriptors.front().get();
  for (int round = 0; round < scaled(300); ++round) {
    Task<std::size_t> waiter = runtime().spawn([&] { return wait_ready(entries).value(); });
    runtime().run([&] {
      this_fiber::sleep_for(round % 100 * 3us);
      ::eventfd_write(first, 1);
    });
    ASSERT_EQ(waiter.join(), 1U);
    eventfd_t count = 0;
    ::eventfd_read(first, &count);
  }
}

}  // namespace
}  // namespace hearth::test
