// Whether a fiber moves to where its connection's packets arrive.
//
// A worker that shares its CPU may be sharing it with a client, and then fibers go to that CPU.
// The two take turns, wake each other with no interrupt, and pass their bytes through one cache.
// That holds for the fibers of other workers too: clients that the kernel has put on one CPU stay
// there for as long as the rest are kept busy serving them.
#pragma once

#include <cstdint>

#include "policy/record.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

// Where a connection's packets have been arriving.
struct PacketSource {
  WorkerId worker = no_worker;
  std::uint8_t looks = 0;  // in a row that found it so
};

// It takes a system call to find out, so a connection asks at one wait for input in this many.
// `is_shared` is whether either its own worker or its packets' shares a CPU.
constexpr unsigned follow_period(bool is_shared) noexcept {
  return is_shared ? tuning::follow_period : tuning::long_memory;
}

// Whether a fiber beside a shared CPU moves. It does once its packets have had one source for long
// enough to repay the move. All packets may arrive on one CPU, which must not get all the work.
template <View V>
bool follows_packets(const V& view, const FiberRecord& record, PacketSource source) noexcept {
  const Distance distance = view.topology().distance(record.last, source.worker);
  const Duration lost = tuning::follow_period * source.looks * tuning::crossing;
  return distance != Distance::same && lost >= scale_by(distance, record.move_cost()) &&
         view.load(source.worker) <= with_margin(view.load(record.last)) + tuning::light_load;
}

}  // namespace hearth::detail::policy
