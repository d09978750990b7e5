// The one part that runs outside the workers, and so works while all of them are stuck. The host
// calls tick() once a monitor period for as long as it is needed, and otherwise waits for the
// doorbell.
#pragma once

#include "core/shared.hpp"
#include "core/spares.hpp"

namespace hearth::detail::core {

template <Host H>
class Monitor {
 public:
  explicit Monitor(Shared<H>& shared) noexcept : shared_{shared}, spares_{shared} {}

  // Returns whether it is needed again. `start` is as for Spares::review().
  template <class Start>
  bool tick(Instant now, Start start) noexcept {
    bool is_needed = spares_.review(now, start);
    for (const WorkerId id : shared_.topology.all_seats()) {
      Remote<H>& remote = shared_.remote(id);
      if (!remote.skips_reads.load()) continue;
      remote.demand_clock_read();
      is_needed = true;
    }
    return is_needed;
  }

 private:
  Shared<H>& shared_;
  Spares<H> spares_;
};

}  // namespace hearth::detail::core
