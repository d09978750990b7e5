#include "api/hosts.hpp"

#include <pthread.h>

#include <hearth/detail/lasting.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "os/at_load.hpp"

namespace hearth::detail::hosts {
namespace {

struct Hosts {
  std::mutex mutex;
  std::vector<Scheduler*> all;
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): threads are the process's
constinit std::atomic<Scheduler*> newest_host{nullptr};

Hosts& offered() noexcept { return lasting<Hosts>(); }

HEARTH_AT_LOAD void forget_hosts_at_fork() noexcept {
  offered();  // or a child could find it half made, and wait for ever
  ::pthread_atfork(nullptr, nullptr, [] {
    std::construct_at(&offered());
    newest_host = nullptr;
  });
}

}  // namespace

void offer(Scheduler& scheduler) {
  const Scheduler::Config& config = scheduler.config();
  if (config.spares == 0 || config.max_fibers != unbounded || scheduler.is_checked()) return;
  const std::lock_guard lock{offered().mutex};
  offered().all.push_back(&scheduler);
  newest_host = &scheduler;
}

void withdraw(Scheduler& scheduler) noexcept {
  const std::lock_guard lock{offered().mutex};
  std::erase(offered().all, &scheduler);
  newest_host = offered().all.empty() ? nullptr : offered().all.back();
}

const std::atomic<Scheduler*>& newest() noexcept { return newest_host; }

void with_newest(const std::function<void(Scheduler*)>& use) {
  const std::lock_guard lock{offered().mutex};
  use(newest_host);
}

}  // namespace hearth::detail::hosts
