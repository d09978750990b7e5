#include "io/ring.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/valgrind.hpp"

namespace hearth::detail {
namespace {

// Newer than some supported headers.
constexpr unsigned feature_resource_tags = 1U << 10U;  // Linux 5.13, as is multishot poll
constexpr unsigned feature_no_iowait = 1U << 17U;
constexpr unsigned enter_no_iowait = 1U << 7U;
constexpr int op_socket = 45;  // Linux 5.19, as is IORING_RECVSEND_POLL_FIRST

constexpr unsigned required_features =
    IORING_FEAT_NODROP | IORING_FEAT_FAST_POLL | IORING_FEAT_EXT_ARG | feature_resource_tags;

// More requests can be in flight than can be queued at once.
constexpr unsigned completions_per_entry = 8;

long enter(const io_uring& ring, unsigned completions, unsigned flags,
           const io_uring_getevents_arg* limits) noexcept {
  return os::checked(::syscall(SYS_io_uring_enter, ring.ring_fd, 0, completions, flags, limits,
                               limits != nullptr ? sizeof *limits : 0));
}

}  // namespace

Ring::Ring(unsigned entries) {
  // It cannot see what a ring writes, and holds other threads up while one waits on a ring.
  if (os::valgrind::is_running()) os::fail(ENOSYS, "io_uring does not work under Valgrind");
  io_uring_params params{};
  params.flags = IORING_SETUP_CQSIZE;
  params.cq_entries = entries * completions_per_entry;
  if (const int result = io_uring_queue_init_params(entries, &ring_, &params); result < 0) {
    os::fail(-result, "cannot create an io_uring");
  }
  const bool is_recent = (params.features & required_features) == required_features;
  // A filter may allow the set-up and still forbid the use.
  const long usable = is_recent ? enter(ring_, 0, IORING_ENTER_GETEVENTS, nullptr) : -ENOSYS;
  if (usable < 0 && usable != -EINTR) {
    io_uring_queue_exit(&ring_);
    os::fail(static_cast<int>(-usable),
             is_recent ? "cannot use an io_uring" : "io_uring lacks the features of Linux 5.13");
  }
  io_uring_ring_dontfork(&ring_);
  // The kernel's helper threads would otherwise inherit the worker's pin, and compete with it.
  if (cpu_set_t allowed; ::sched_getaffinity(::getpid(), sizeof allowed, &allowed) == 0) {
    io_uring_register_iowq_aff(&ring_, sizeof allowed, &allowed);
  }
  // Otherwise the kernel shows a parked worker as waiting for a disk.
  if ((params.features & feature_no_iowait) != 0) wait_flags_ |= enter_no_iowait;
  const std::unique_ptr<io_uring_probe, decltype(&io_uring_free_probe)> probe{
      io_uring_get_probe_ring(&ring_), &io_uring_free_probe};
  can_poll_first_ = probe && io_uring_opcode_supported(probe.get(), op_socket) != 0;
}

void Ring::submit_locked() noexcept {
  // The kernel stops at a request that fails outright, and takes none when short of memory.
  while (unsubmitted() != 0) {
    const int taken = io_uring_submit(&ring_);
    if (taken <= 0) return;
    submitted_.fetch_add(static_cast<unsigned>(taken), std::memory_order_release);
  }
}

std::span<Ring::Completion> Ring::harvest(std::span<Completion> into) noexcept {
  const unsigned head = load(ring_.cq.khead);
  if (load(ring_.cq.ktail) == head && has_overflowed()) {
    enter(ring_, 0, IORING_ENTER_GETEVENTS, nullptr);
  }
  const auto count = std::min(load(ring_.cq.ktail) - head, static_cast<unsigned>(into.size()));
  static_cast<void>(pushed_.load(std::memory_order_acquire));  // pairs with push()
  for (unsigned i = 0; i < count; ++i) {
    const io_uring_cqe& entry = ring_.cq.cqes[(head + i) & *ring_.cq.kring_mask];
    into[i] = {entry.user_data, entry.res, entry.flags};
  }
  io_uring_cq_advance(&ring_, count);
  return into.first(count);
}

// liburing's own waits would also submit and peek, without this class's locks.
void Ring::wait(Duration limit) const noexcept {
  static_assert(sizeof(timespec) == sizeof(__kernel_timespec));
  const os::Timeout timeout{limit};
  io_uring_getevents_arg limits{};
  limits.ts = reinterpret_cast<std::uintptr_t>(timeout.get());
  enter(ring_, 1, wait_flags_, &limits);
}

}  // namespace hearth::detail
