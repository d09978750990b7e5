// A workload being simulated: the engine, and the data that its fibers refer to.
#pragma once

#include "common/tally.hpp"
#include "common/workloads.hpp"
#include "sim/engine.hpp"

namespace bench::sim {

class Scene {
 public:
  Scene(const Topology& topology, const hearth::Policy& policy, const Costs& costs,
        const Parameters& parameters);

  Object& object(std::size_t bytes) { return objects_.emplace_back(bytes); }
  Mailbox& mailbox(Mailbox kind = {}) { return mailboxes_.emplace_back(std::move(kind)); }
  Home& home() { return homes_.emplace_back(); }
  [[nodiscard]] Instant now() const noexcept { return engine.now(); }
  [[nodiscard]] std::uint64_t next_seed() noexcept {
    return (shape.parameters.seed << 32U) + seeds_++;
  }

  Figures run(Timing timing);

  Shape shape;
  Tally tally;
  Account account;  // of the measured time

 private:
  std::deque<Object> objects_;
  std::deque<Mailbox> mailboxes_;
  std::deque<Home> homes_;
  std::uint64_t seeds_ = 0;

 public:
  Engine engine;  // last, since its fibers use the rest until it ends
};

// Spawns the job's fibers.
void prepare(Scene& scene, const Job& job);

}  // namespace bench::sim
