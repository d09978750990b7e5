// The placement decision alone, on the live runtime's own shared state, as machines grow. Each
// fiber finds its last worker busy, so the search runs. One operation is one decision.
#include <string>
#include <vector>

#include "api/access.hpp"
#include "common/random.hpp"
#include "core/view.hpp"
#include "micro/harness.hpp"
#include "policy/wakeup.hpp"

namespace {

namespace detail = hearth::detail;

// `idle_every` workers, one is idle; with 0, only the last of all.
void placement(benchmark::State& state, const std::string& machine, unsigned idle_every) {
  const hearth::Runtime runtime{hearth::Options{.topology = machine}};
  detail::Scheduler& scheduler = detail::RuntimeAccess::scheduler(runtime);
  const unsigned workers = runtime.workers();
  std::vector<detail::policy::FiberRecord> records;
  for (unsigned w = 0; w < workers; ++w) {
    const auto id = static_cast<detail::WorkerId>(w);
    // A parked worker does not list itself as idle again until it is woken.
    while (!scheduler.remote(id).gate.is_parked()) std::this_thread::yield();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds{20});  // for the watcher to stand down
  for (unsigned w = 0; w < workers; ++w) {
    if (idle_every != 0 ? w % idle_every == 1 : w == workers - 1) continue;
    records.emplace_back().last = static_cast<detail::WorkerId>(w);
    scheduler.shared.claim(records.back().last);
  }
  bench::Random random{1};
  std::vector<const detail::policy::FiberRecord*> order(1024);
  for (auto& record : order) record = &records[random.below(records.size())];

  const hearth::Policy policy;
  const detail::Instant now = detail::os::now();
  const detail::core::View view{scheduler.shared, now};
  bench::measure(state, [&] {
    for (std::size_t i = 0; i < bench::batch; ++i) {
      benchmark::DoNotOptimize(
          detail::policy::place(policy, view, {{}, *order[i % order.size()], now, now}));
    }
  });
}

BENCHMARK_CAPTURE(placement, 8_workers, "l3:1 core:4 pu:2", 4);
BENCHMARK_CAPTURE(placement, 256_in_16_llcs, "pack:2 l3:8 core:8 pu:2", 4);
BENCHMARK_CAPTURE(placement, 256_in_2_llcs, "pack:2 l3:1 core:64 pu:2", 4);
BENCHMARK_CAPTURE(placement, 8_workers_one_idle, "l3:1 core:4 pu:2", 0);
BENCHMARK_CAPTURE(placement, 256_in_16_llcs_one_idle, "pack:2 l3:8 core:8 pu:2", 0);
BENCHMARK_CAPTURE(placement, 256_in_2_llcs_one_idle, "pack:2 l3:1 core:64 pu:2", 0);

}  // namespace
