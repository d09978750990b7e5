#include <algorithm>
#include <utility>

#include "sim/kernel/system.hpp"

namespace bench::sim::kernel {
namespace {

// wake_affine(), given that the wakee's last CPU is busy: where it would run sooner.
RunQueue& target_for(const Task& wakee, const Task& waker, bool sync) noexcept {
  RunQueue& here = *waker.cpu;
  RunQueue& last = *wakee.cpu;
  if (sync && here.tasks() == 1) return here;
  const double imbalance = here.core.front() == last.core.front() ? core_imbalance : llc_imbalance;
  const double load_here = here.load + wakee.load - (sync ? waker.load : 0);
  return load_here < (last.load - wakee.load) * (1 + imbalance) / 2 ? here : last;
}

RunQueue* idle_thread_of(const RunQueue& cpu) noexcept {
  const auto found = std::ranges::find_if(cpu.core, &RunQueue::is_idle);
  return found == cpu.core.end() ? nullptr : *found;
}

// select_idle_cpu(), the only step that heeds a reservation. It settles for a reserved CPU once it
// has seen the whole LLC, but not when its limit stops it first. A search for a whole core has no
// limit, unless that is zero.
Choice scan(RunQueue& target, const Features& features, Instant now) noexcept {
  Llc& llc = *target.llc;
  const std::size_t size = llc.cpus.size();
  if (llc.scan_limit == 0) return {&target};
  const std::size_t limit = llc.has_idle_core ? size : llc.scan_limit;
  RunQueue* second_best = nullptr;
  unsigned scanned = 0;
  while (scanned < limit) {
    RunQueue& cpu = *llc.cpus[(target.rank + ++scanned) % size];
    const bool suits = llc.has_idle_core ? cpu.is_core_idle() : cpu.is_idle;
    if (suits && now >= cpu.reserved_until) return {&cpu, scanned};
    if (second_best == nullptr && (suits || llc.has_idle_core)) {
      second_best = llc.has_idle_core ? idle_thread_of(cpu) : &cpu;
    }
  }
  llc.has_idle_core = false;
  const bool settles = second_best != nullptr && (limit == size || !features.strict);
  return {settles ? second_best : &target, scanned};
}

}  // namespace

// select_idle_sibling(). The kernel works out the target first, but within one LLC that is the
// wakee's last CPU or the waker's busy one, so it matters only to the scan.
Choice choose_cpu(Task& wakee, const Task& waker, const Features& features, Instant now) noexcept {
  RunQueue& last = *wakee.cpu;
  if (last.is_idle) return {&last};
  if (RunQueue* recent = std::exchange(wakee.recent, &last); recent->is_idle) return {recent};
  if (!last.llc->has_idle_core) {
    if (RunQueue* sibling = idle_thread_of(last)) return {sibling};
  }
  return scan(features.pull ? target_for(wakee, waker, features.sync) : last, features, now);
}

}  // namespace bench::sim::kernel
