// A machine made of plain data, for testing decisions without threads.
#pragma once

#include <chrono>
#include <initializer_list>
#include <string>
#include <vector>

#include "policy/view.hpp"
#include "topology/machine.hpp"

namespace hearth::test {

using namespace std::chrono_literals;
using namespace detail;
using namespace detail::policy;

inline constexpr Instant start{1s};
inline constexpr FiberKey me{1};
inline constexpr FiberKey someone_else{2};

constexpr WorkerId w(unsigned number) { return static_cast<WorkerId>(number); }

// Every worker starts busy, with a long backlog.
class Model {
 public:
  struct Worker {
    bool idle = false;
    bool parked = false;
    Reservation reservation;
    Duration backlog = 1ms;
    Load load = 0;
  };

  explicit Model(std::span<const HardwareThread> threads)
      : topology_{threads}, workers_(threads.size()) {}
  explicit Model(const std::string& description) : Model{Machine::load(description).threads()} {}

  Worker& operator[](unsigned worker) { return workers_[worker]; }

  void make_idle(std::initializer_list<unsigned> workers) {
    for (const unsigned worker : workers) workers_[worker].idle = true;
  }

  void reserve(unsigned worker, FiberKey owner, Duration window = 100us,
               Duration move_cost = 50us) {
    workers_[worker].idle = true;
    workers_[worker].reservation = {time + window, owner, move_cost};
  }

  [[nodiscard]] const Topology& topology() const { return topology_; }
  [[nodiscard]] Instant now() const { return time; }
  [[nodiscard]] Mask idle(ShardId shard) const {
    return mask(shard, [](const Worker& worker) { return worker.idle; });
  }
  [[nodiscard]] Mask reserved(ShardId shard) const {
    return mask(shard, [&](const Worker& worker) { return worker.reservation.holds(time); });
  }
  [[nodiscard]] Mask parked(ShardId shard) const {
    return mask(shard, [](const Worker& worker) { return worker.parked; });
  }
  [[nodiscard]] Mask shards_with_idle(unsigned word) const {
    const unsigned before = ++reads;
    Mask found = 0;
    for (unsigned s = word * mask_bits; s < topology_.shards() && s / mask_bits == word; ++s) {
      if (idle(static_cast<ShardId>(s)) != 0) found |= bit(s % mask_bits);
    }
    reads = before;
    return found;
  }
  [[nodiscard]] Reservation reservation(WorkerId id) const { return at(id).reservation; }
  [[nodiscard]] bool is_still_reserved(WorkerId id) const { return at(id).reservation.holds(time); }
  [[nodiscard]] bool is_parked(WorkerId id) const { return at(id).parked; }
  [[nodiscard]] Duration backlog(WorkerId id) const { return at(id).backlog; }
  [[nodiscard]] Load load(WorkerId id) const { return at(id).load; }

  Instant time = start;
  mutable unsigned reads = 0;  // of shared state

 private:
  [[nodiscard]] const Worker& at(WorkerId id) const {
    ++reads;
    return workers_[index(id)];
  }

  template <class Test>
  [[nodiscard]] Mask mask(ShardId id, Test test) const {
    ++reads;
    const Shard& shard = topology_.shard(id);
    Mask found = 0;
    for (unsigned p = 0; p < mask_bits && (shard.all & bit(p)) != 0; ++p) {
      if (test(workers_[shard.first + p])) found |= bit(p);
    }
    return found;
  }

  Topology topology_;
  std::vector<Worker> workers_;
};

static_assert(View<Model>);

struct Habits {
  unsigned last = 0;
  Duration run = 10us;
  Duration move_cost{};
  Duration sleep{};
};

// A record that has learned these habits the way a live one does.
inline FiberRecord trained(const Habits& habits) {
  FiberRecord record;
  record.last = w(habits.last);
  const auto run_warm = [&](int times) {
    for (int i = 0; i < times; ++i) {
      record.note_sleep(habits.sleep);
      record.note_run({.length = habits.run, .absent = habits.sleep});
    }
  };
  for (int i = 0; i < 100; ++i) {
    run_warm(2);
    record.note_run({.length = habits.run + habits.move_cost, .moved = Distance::llc});
  }
  run_warm(100);
  return record;
}

}  // namespace hearth::test
