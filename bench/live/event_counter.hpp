// One of the kernel's performance counters, over this thread and all that it starts from now on.
#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <optional>

#include "os/fd.hpp"

namespace bench {

class EventCounter {
 public:
  // It counts in user space only, which needs no privilege.
  explicit EventCounter(std::uint32_t type = PERF_TYPE_HARDWARE,
                        std::uint64_t event = PERF_COUNT_HW_CACHE_MISSES) noexcept {
    perf_event_attr wanted{};
    wanted.size = sizeof wanted;
    wanted.type = type;
    wanted.config = event;
    wanted.inherit = wanted.exclude_kernel = wanted.exclude_hv = 1;
    const long fd = ::syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    counter_ = hearth::detail::os::Fd{static_cast<int>(fd)};
  }

  // Nothing where the machine has no such counter, as in most virtual machines.
  [[nodiscard]] std::optional<std::uint64_t> read() const noexcept {
    std::uint64_t count = 0;
    if (!counter_ || ::read(counter_.get(), &count, sizeof count) <= 0) return std::nullopt;
    return count;
  }

 private:
  hearth::detail::os::Fd counter_;
};

}  // namespace bench
