// The CPUs that the process may use, which can change while a runtime runs.
//
// Workers are pinned, and a user's thread may pin itself, so neither shows the process's mask. The
// runtime's helper thread does: `taskset -a` and cpusets change every thread's.
#pragma once

#include <atomic>
#include <hearth/detail/spin_lock.hpp>

#include "os/cpu_quota.hpp"
#include "os/cpu_set.hpp"
#include "sched/scheduler.hpp"
#include "topology/plan.hpp"

namespace hearth::detail {

class AllowedCpus {
 public:
  // `real` is this machine, whatever the plan was made for.
  AllowedCpus(const Machine& real, Plan plan, std::optional<double> quota);

  // Binds the calling worker to its CPU. Returns whether the system allowed it.
  [[nodiscard]] bool pin(unsigned cpu) noexcept;

  // Gives the calling worker every CPU of the process, and then takes them back, unless it should
  // no longer be pinned. The first returns false, and does nothing, if it is not bound to `cpu`.
  [[nodiscard]] bool lift_pin(unsigned cpu) const noexcept;
  void restore_pin(unsigned cpu) noexcept;

  // Lets the calling thread use every CPU of the process, whatever mask it inherited.
  void unpin() const noexcept;

  // The same for the helper thread that will stand for the process, and call review().
  void become_witness() noexcept;

  // Fits the scheduler's workers to the mask and the quota, if those have changed.
  void review(Scheduler& scheduler) noexcept;

 private:
  [[nodiscard]] os::CpuSet cpus() const noexcept;

  os::CpuSet first_cpus_;
  Plan plan_;
  std::atomic<pid_t> witness_{0};
  std::optional<os::CpuSet> mask_;
  std::optional<double> quota_;
  os::CpuQuota cgroups_;

  SpinLock lock_;  // so that a worker cannot restore a pin that a review has just taken away
  os::CpuSet pinned_;
};

}  // namespace hearth::detail
