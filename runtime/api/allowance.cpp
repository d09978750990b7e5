#include "api/allowance.hpp"

#include <unistd.h>

namespace hearth::detail {

Allowance::Allowance(Machine real, Plan plan, std::optional<double> quota)
    : real_{std::move(real)}, plan_{std::move(plan)}, quota_{quota} {
  cgroups_.read();  // so that no review has to find the files
}

void Allowance::unpin() const noexcept {
  const pid_t witness = witness_;
  const std::optional<os::CpuSet> mask = witness != 0 ? os::CpuSet::of(witness) : std::nullopt;
  if (!mask) return real_.unpin();
  mask->apply_to(::pthread_self());
}

void Allowance::become_witness() noexcept {
  real_.unpin();
  mask_ = os::CpuSet::of(0);
  witness_ = ::gettid();
}

void Allowance::review(Scheduler& scheduler) noexcept try {
  const std::optional<os::CpuSet> mask = os::CpuSet::of(0);
  const std::optional<double> quota = cgroups_.read();
  if (!mask || (mask == mask_ && quota == quota_)) return;
  const std::vector<Duty> duties =
      revise_plan(plan_, mask->size(), [&](unsigned cpu) { return mask->has(cpu); }, quota);
  for (unsigned w = 0; plan_.pinned && w < duties.size(); ++w) {
    const os::CpuSet own =
        duties[w] == Duty::pinned ? os::CpuSet::only(plan_.threads[w].cpu) : *mask;
    own.apply_to(scheduler.resources(static_cast<WorkerId>(w)).thread);
  }
  scheduler.assign(duties);
  mask_ = mask;
  quota_ = quota;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next review tries again
}

}  // namespace hearth::detail
