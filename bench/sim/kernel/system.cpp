#include "sim/kernel/system.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace bench::sim::kernel {

bool RunQueue::is_core_idle() const noexcept {
  return std::ranges::all_of(core, &RunQueue::is_idle);
}

System::System(const Topology& topology) : llcs(topology.llcs()), cpus(topology.workers()) {
  for (unsigned w = 0; w < cpus.size(); ++w) cpus[w].id = static_cast<WorkerId>(w);
  for (RunQueue& cpu : cpus) {
    cpu.llc = &llcs[index(topology.seat(cpu.id).llc)];
    cpu.llc->cpus.push_back(&cpu);
    for (RunQueue& other : cpus) {
      if (topology.distance(cpu.id, other.id) <= Distance::core) cpu.core.push_back(&other);
    }
  }
  for (Llc& llc : llcs) {
    std::ranges::sort(llc.cpus, {}, [](const RunQueue* cpu) {
      return std::pair{cpu - cpu->core.front(), cpu->id};
    });
    for (std::size_t rank = 0; rank < llc.cpus.size(); ++rank) llc.cpus[rank]->rank = rank;
    llc.scan_limit = llc.cpus.size();
  }
}

void migrate(Task& task, RunQueue& to) noexcept {
  task.cpu->util -= task.util;
  task.cpu->load -= task.load;
  task.cpu = &to;
  to.util += task.util;
  to.load += task.load;
}

void age(Task& task) noexcept {
  const double weight = 1 - std::exp2(-nanos(tick) / nanos(half_life));
  const auto fold = [weight](Duration& time, double& average, double& sum) {
    const double change = weight * ((nanos(std::exchange(time, {})) / nanos(tick)) - average);
    average += change;
    sum += change;
  };
  fold(task.running, task.util, task.cpu->util);
  fold(task.runnable, task.load, task.cpu->load);
}

}  // namespace bench::sim::kernel
