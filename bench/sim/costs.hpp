// The simulated machine's constants. "Measured" is on two virtual Zen 3 CPUs under Linux 7.3;
// "assumed" marks what that machine cannot show. None was chosen to reproduce a published result.
#pragma once

#include <chrono>

#include "common/units.hpp"
#include "topology/topology.hpp"

namespace bench::sim {

using namespace std::chrono_literals;
using hearth::detail::Distance;
using hearth::detail::Topology;
using hearth::detail::WorkerId;

struct Costs {
  // --- Nanoseconds for each line of a walk whose loads depend on one another ---

  double hit = 3.7;         // measured: 128 KiB in place
  double crowding = 3.6;    // measured: 256 KiB takes 4.6, so this much more for a whole L2 filled
  double same_llc = 18;     // measured: the same after a move
  double other_llc = 72;    // measured: after a move, while the host had the CPUs under two L3s
  double memory = 100;      // assumed: a typical server's local DRAM latency
  double other_node = 140;  // assumed: 1.4 times that, the low end of ACPI's usual NUMA distances
  double overlap = 10;      // assumed: misses in flight when the loads are independent

  // --- Throughput ---

  double llc_bandwidth = 8;    // assumed: bytes a nanosecond to memory, times the root of its cores
  double smt_slowdown = 0.55;  // assumed: for each busy sibling; two threads then do 1.3 times one
  double slow_core = 1.5;      // assumed: an efficiency core's time for a fast core's work

  // --- The runtime ---

  static constexpr Duration pause = 25ns;  // measured
  Duration fiber_switch = 150ns;   // measured: a timed switch, with its timer and clock reads
  Duration message = 30ns;         // measured: one side of a channel transfer, from ping-pong
  Duration spawn = 60ns;           // measured: a spawn and a join, less one switch
  Duration line_transfer = 60ns;   // measured: a wake of a spinning worker, over its five lines
  Duration short_park_wake = 9us;  // measured: parked for 30 µs
  Duration long_park_wake = 30us;  // measured: parked for 1 ms
  Duration rousing = 4us;          // measured: what waking a parked worker costs the waker
  Duration setting_alarm =
      3300ns;  // measured on Ice Lake: timerfd_settime, for the CPU's next timer
  Duration timer_overshoot = 10us;  // measured: of a timed park

  // --- The kernel, for one small message ---

  Duration tcp_send = 5us;        // measured: with `tcp_receive`, half of a `tcp-rr` round trip on
  Duration tcp_receive = 2200ns;  // one worker; the split between them is assumed
  Duration interrupt = 2500ns;    // measured: what each leg adds when the ends are on two workers
  double pipe_share = 0.2;        // assumed

  // For a line last written at that distance.
  [[nodiscard]] double fetch(Distance distance) const noexcept {
    if (distance <= Distance::llc) return same_llc;
    return distance == Distance::node ? other_llc : other_node;
  }

  // The same for one shared word, which no neighbouring miss overlaps.
  [[nodiscard]] Duration transfer(Distance distance) const noexcept {
    if (distance <= Distance::core) return {};
    return line_transfer + from_nanos(fetch(distance) - same_llc);
  }
};

}  // namespace bench::sim
