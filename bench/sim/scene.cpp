#include "sim/scene.hpp"

namespace bench::sim {

Scene::Scene(const Topology& topology, const hearth::Policy& policy, const Costs& costs,
             const Parameters& parameters)
    : engine{topology, policy, costs} {
  // On a hybrid CPU, state is sized to fit the least cache that a thread has to itself.
  std::size_t l2 = SIZE_MAX;
  for (unsigned w = 0; w < topology.workers(); ++w) {
    const detail::Seat& seat = topology.seat(static_cast<WorkerId>(w));
    const int cores =
        seat.thread.shares_l2 ? std::popcount(seat.cluster) / std::popcount(seat.core) : 1;
    l2 = std::min(l2, private_cache_bytes(seat.thread) / static_cast<std::size_t>(cores));
  }
  shape.parameters = parameters;
  shape.workers = topology.workers();
  shape.state = parameters.state.value_or(l2 / 4);
  // Time must pass even for handlers with nothing to do.
  shape.run = std::max(1ns, from_nanos(costs.hit * static_cast<double>(shape.state) / line_bytes));
}

Figures Scene::run(Timing timing) {
  tally.window = timing.from(now());
  engine.run_until(tally.window.begin);
  const hearth::Stats before = engine.stats();
  engine.take_account();
  engine.run_until(tally.window.end);
  account = engine.take_account();
  const Duration awake = account.working + account.scheduling() + account.spinning;
  return tally.figures(seconds(awake) / seconds(timing.measured), engine.stats() - before);
}

}  // namespace bench::sim
