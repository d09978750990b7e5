// The CPUs that the process may use, which can change while a runtime runs.
//
// Workers are pinned, and a user's thread may pin itself, so neither shows the process's mask. One
// of the runtime's helper threads does: `taskset -a` and cpusets change every thread's.
#pragma once

#include <atomic>

#include "os/cpu_quota.hpp"
#include "os/cpu_set.hpp"
#include "sched/scheduler.hpp"
#include "topology/plan.hpp"

namespace hearth::detail {

class Allowance {
 public:
  // `real` is this machine, whatever the plan was made for.
  Allowance(Machine real, Plan plan, std::optional<double> quota);

  // Lets the calling thread use every CPU of the process, whatever mask it inherited.
  void unpin() const noexcept;

  // The same for the helper thread that will stand for the process, and call review().
  void become_witness() noexcept;

  // Fits the scheduler's workers to the mask and the quota, if those have changed.
  void review(Scheduler& scheduler) noexcept;

 private:
  Machine real_;
  Plan plan_;
  std::atomic<pid_t> witness_{0};
  std::optional<os::CpuSet> mask_;
  std::optional<double> quota_;
  os::CpuQuota cgroups_;
};

}  // namespace hearth::detail
