// Measures what a cache line costs to fetch from a neighbouring worker. That differs fivefold
// between machines, and changes when a hypervisor moves a CPU.
#pragma once

#include "core/shared.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

class LineProbe {
 public:
  [[nodiscard]] Duration cost() const noexcept { return sixteenths_ / 16; }

  // Each worker writes a line of its own as it probes. One that has been written since this
  // worker's last probe cannot be in this worker's cache.
  template <Host H>
  void probe_if_due(const H& host, Shared<H>& shared, WorkerId self, Instant now) noexcept {
    if (now - probed_at_ < tuning::line_probe_period) return;
    const Instant before = std::exchange(probed_at_, now);
    shared.remote(self).probed_at.set(now);
    const WorkerId other = policy::balance_partner(shared.topology, self, round_++);
    if (other == no_worker || shared.topology.distance(self, other) != Distance::llc) return;
    const auto& line = shared.remote(other).probed_at;
    static_cast<void>(host.now());  // so that the clock's own code and data are at hand
    const Instant first = host.now();
    const Instant second = host.now();
    const bool was_written = line.get() > before;
    const Duration fetch = (host.now() - second) - (second - first);
    if (!was_written) return;
    sixteenths_ = policy::blend(
        sixteenths_, 16 * std::min(fetch, tuning::outlier_factor * (cost() + Duration{1})));
  }

 private:
  policy::Span sixteenths_ = policy::to_span(16 * tuning::line_refill);  // of a nanosecond
  Instant probed_at_;
  unsigned round_ = 0;
};

}  // namespace hearth::detail::core
