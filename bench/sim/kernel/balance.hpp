// The kernel's load balancer, cut down: an idle CPU takes a waiting task from the longest queue of
// its core or its LLC. Every task has run too recently to count as cold, so it leaves its core only
// after repeated failures. Nothing crosses LLCs, and a busy CPU takes nothing.
#pragma once

#include "sim/kernel/system.hpp"

namespace bench::sim::kernel {

// newidle_balance(), which skips a domain that costs more than the CPU usually idles. Returns the
// time that it takes.
Duration balance_newly_idle(RunQueue& cpu, const Costs& costs);

// The periodic balance, which also renews the LLC's scan limit.
void balance_at_tick(RunQueue& cpu, const Features& features, Instant now);

// SIS_UTIL: falls with the square of the LLC's utilisation, to nothing at 85%.
std::size_t scan_limit_for(const Llc& llc) noexcept;

}  // namespace bench::sim::kernel
