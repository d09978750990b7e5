#include "live/data_service.hpp"

#include <shared_mutex>

namespace bench {

DataService::DataService(const DataPlan& plan, unsigned workers) : plan_{plan} {
  if (!plan.has_shards()) return;
  for (unsigned i = 0; i < DataPlan::shards_per_worker * workers; ++i) {
    shards_.emplace_back(plan.state, i, workers);
  }
}

std::optional<Instant> DataService::serve(Session& session) {
  using namespace std::chrono_literals;
  if (plan_.request == DataPlan::Request::write_behind) {
    if (!session.flusher) {
      session.flusher = hearth::spawn([&] {
        while (session.flushes.acquire()) Arithmetic{plan_.steps_per_ns}.run(DataPlan::flush);
      });
    }
    session.state.walk();
    if (session.random.one_in(DataPlan::requests_per_flush)) session.flushes.release();
    return std::nullopt;
  }
  if (plan_.request == DataPlan::Request::session) {
    session.state.walk();
    return std::nullopt;
  }
  if (plan_.request == DataPlan::Request::uneven) {
    Arithmetic{plan_.steps_per_ns}.run(++requests_ % 300 == 0 ? 10ms : 5us);
    return std::nullopt;
  }
  if (plan_.request == DataPlan::Request::per_request) {
    const Instant due = Clock::now() + session.random.exponential(plan_.wait);
    const auto handle = [&] {
      if (hearth::this_fiber::sleep_until(due)) session.state.walk();
    };
    plan_.by_hand ? handle() : hearth::spawn(handle).join();
    return due;
  }
  const std::size_t first = pick_shard(session.random, shards_.size());
  if (plan_.request == DataPlan::Request::fan_out) {
    hearth::Scope scope;
    for (unsigned i = 0; i < DataPlan::fan_out; ++i) {
      Shard& shard = shards_[(first + i) % shards_.size()];
      scope.spawn(near(shard), [&] { use(shard); });
    }
    scope.join();
  } else if (Shard& shard = shards_[first]; !plan_.by_hand) {
    shard.home.visit([&] { use(shard); });
  } else {
    hearth::spawn(near(shard), [&] { use(shard); }).join();
  }
  return std::nullopt;
}

void DataService::use(Shard& shard) const {
  if (plan_.only_reads) {
    const std::shared_lock lock{shard.readers};
    shard.data.read();
  } else {
    const std::lock_guard lock{shard.writers};
    shard.data.walk();
  }
}

hearth::SpawnOptions DataService::near(const Shard& shard) const {
  if (plan_.by_hand) return {.worker = shard.worker};
  return {.home = &shard.home};
}

}  // namespace bench
