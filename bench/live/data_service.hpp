// What a request does in the workloads of common/data.hpp, written as a user of hearth would.
#pragma once

#include <atomic>
#include <deque>
#include <hearth/hearth.hpp>

#include "common/data.hpp"
#include "live/work.hpp"

namespace bench {

class DataService {
 public:
  // One client's own.
  struct Session {
    Session(const DataPlan& plan, std::uint64_t seed)
        : random{seed}, state{plan.has_shards() ? 0 : plan.state, seed} {}

    Random random;
    WorkingSet state;
    hearth::Semaphore flushes{0};
    std::optional<hearth::Task<void>> flusher;
  };

  DataService(const DataPlan& plan, unsigned workers);

  [[nodiscard]] const DataPlan& plan() const noexcept { return plan_; }

  // Returns when the request fell due, if that was after a wait within it.
  std::optional<Instant> serve(Session& session);

 private:
  // NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the locks have their own lines
  struct alignas(128) Shard {
    Shard(std::size_t bytes, unsigned number, unsigned workers)
        : data{bytes, number}, worker{number % workers} {}

    WorkingSet data;
    unsigned worker;  // for placement by hand
    hearth::Home home;
    alignas(128) hearth::Mutex writers;
    hearth::SharedMutex readers;
  };

  void use(Shard& shard) const;
  [[nodiscard]] hearth::SpawnOptions near(const Shard& shard) const;

  DataPlan plan_;
  std::deque<Shard> shards_;
  std::atomic<unsigned> requests_{0};
};

}  // namespace bench
