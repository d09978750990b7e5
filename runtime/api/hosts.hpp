// The runtimes that can take in the program's threads, should it link hearth::threads.
#pragma once

#include <atomic>
#include <functional>

#include "sched/scheduler.hpp"

namespace hearth::detail::hosts {

// A thread may hold any lock while it waits, so only a runtime with spares is taken. Nor may
// threads use up a limit on fibers, or be checked as fibers are. The caller offers none that the
// program has given fewer workers than its threads have CPUs.
void offer(Scheduler& scheduler);
void withdraw(Scheduler& scheduler) noexcept;

// The newest of them, or null. Only to be compared, since it may end at any moment.
const std::atomic<Scheduler*>& newest() noexcept;

// Calls `use` with that, which stays open to new fibers meanwhile.
void with_newest(const std::function<void(Scheduler*)>& use);

}  // namespace hearth::detail::hosts
