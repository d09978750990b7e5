#include "api/allowed_cpus.hpp"

#include <unistd.h>

#include <mutex>

namespace hearth::detail {

AllowedCpus::AllowedCpus(const Machine& real, Plan plan, std::optional<double> quota)
    : plan_{std::move(plan)}, quota_{quota} {
  for (const HardwareThread& thread : real.threads()) first_cpus_.add(os::CpuSet::only(thread.cpu));
  cgroups_.read();  // so that no review has to find the files
}

os::CpuSet AllowedCpus::cpus() const noexcept {
  const pid_t witness = witness_;
  return witness != 0 ? os::CpuSet::of(witness).value_or(first_cpus_) : first_cpus_;
}

bool AllowedCpus::pin(unsigned cpu) noexcept {
  if (!os::CpuSet::pin(::pthread_self(), cpu)) return false;
  const std::lock_guard guard{lock_};
  pinned_.add(os::CpuSet::only(cpu));
  return true;
}

bool AllowedCpus::lift_pin(unsigned cpu) const noexcept {
  if (os::CpuSet::of(0) != os::CpuSet::only(cpu)) return false;
  cpus().replace_pin_of(::pthread_self());
  return true;
}

void AllowedCpus::restore_pin(unsigned cpu) noexcept {
  const std::lock_guard guard{lock_};
  if (pinned_.has(cpu) && cpus().has(cpu)) os::CpuSet::pin(::pthread_self(), cpu);
}

void AllowedCpus::unpin() const noexcept { cpus().apply_to(::pthread_self()); }

void AllowedCpus::become_witness() noexcept {
  unpin();
  mask_ = os::CpuSet::of(0);
  witness_ = ::gettid();
}

void AllowedCpus::review(Scheduler& scheduler) noexcept try {
  const std::optional<os::CpuSet> mask = os::CpuSet::of(0);
  const std::optional<double> quota = cgroups_.read();
  if (!mask || (mask == mask_ && quota == quota_)) return;
  const std::vector<Duty> duties =
      revise_plan(plan_, mask->size(), [&](unsigned cpu) { return mask->has(cpu); }, quota);
  const std::lock_guard guard{lock_};
  pinned_ = {};
  for (unsigned w = 0; plan_.pinned && w < duties.size(); ++w) {
    const pthread_t thread = scheduler.resources(static_cast<WorkerId>(w)).thread;
    const unsigned cpu = plan_.threads[w].cpu;
    if (duties[w] == Duty::pinned && os::CpuSet::pin(thread, cpu)) {
      pinned_.add(os::CpuSet::only(cpu));
    } else {
      mask->replace_pin_of(thread);
    }
  }
  scheduler.assign(duties);
  mask_ = mask;
  quota_ = quota;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next review tries again
}

}  // namespace hearth::detail
