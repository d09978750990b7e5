// The simulated shared memory, and one worker's view of it: each read of a line that another worker
// has written costs the reader a transfer, and a bitmap's latest change is not seen until one could
// have arrived.
#pragma once

#include <vector>

#include "policy/view.hpp"
#include "sim/state.hpp"

namespace bench::sim {

class Board {
 public:
  Board(const Topology& machine, const Costs& prices)
      : topology{machine},
        costs{prices},
        workers(machine.workers()),
        shards(machine.shards()),
        summary_((machine.shards() / detail::mask_bits) + 1) {}

  Worker& worker(WorkerId id) noexcept { return workers[index(id)]; }
  Shard& shard_of(const Worker& w) noexcept { return shards[index(topology.seat(w.id).shard)]; }
  [[nodiscard]] Mask bit_of(const Worker& w) const noexcept { return topology.seat(w.id).self; }

  void read(Worker& reader, Line& line) const noexcept {
    std::uint64_t& held = reader.lines_held[line.version % reader.lines_held.size()];
    if (line.writer == reader.id || line.writer == no_worker || held == line.version) return;
    held = line.version;
    line.shared = true;
    reader.owed += costs.transfer(topology.distance(reader.id, line.writer));
  }

  // A writer must first take the line from whoever else holds it.
  void write(Worker& writer, Line& line) noexcept {
    if (line.writer != writer.id && line.writer != no_worker) {
      writer.owed += costs.transfer(topology.distance(writer.id, line.writer));
    } else if (line.shared) {
      writer.owed += costs.line_transfer;
    }
    line = {++versions_, writer.id, false};
  }

  // Returns whether that changed anything.
  bool set_idle(Worker& actor, const Worker& w, bool is_idle) noexcept {
    if (!set_bit(actor, w, &Shard::idle, is_idle)) return false;
    const unsigned shard = index(topology.seat(w.id).shard);
    Mask& word = summary_[shard / detail::mask_bits];
    const Mask own = detail::bit(shard % detail::mask_bits);
    word = shard_of(w).idle.value != 0 ? word | own : word & ~own;
    return true;
  }

  void set_reserved(Worker& w, bool is_reserved) noexcept {
    set_bit(w, w, &Shard::reserved, is_reserved);
  }

  void set_expectant(Worker& w, bool on) noexcept { set_bit(w, w, &Shard::expectant, on); }

  [[nodiscard]] Mask summary(unsigned word) const noexcept { return summary_[word]; }

  const Topology& topology;
  const Costs& costs;
  Instant now;
  std::vector<Worker> workers;
  std::vector<Shard> shards;

 private:
  bool set_bit(Worker& actor, const Worker& w, Bitmap Shard::* which, bool on) noexcept {
    Bitmap& bitmap = shard_of(w).*which;
    if (((bitmap.value & bit_of(w)) != 0) == on) return false;
    write(actor, shard_of(w).line);
    bitmap.set(bitmap.value ^ bit_of(w), now);
    return true;
  }

  std::vector<Mask> summary_;
  std::uint64_t versions_ = 0;
};

class View {
 public:
  View(Board& board, Worker& self, bool self_is_idle) noexcept
      : board_{board}, self_{self}, self_is_idle_{self_is_idle} {}

  [[nodiscard]] const Topology& topology() const noexcept { return board_.topology; }

  [[nodiscard]] Mask idle(ShardId id) const noexcept {
    const Mask seen = observe(id, &Shard::idle);
    const detail::Seat& seat = topology().seat(self_.id);
    if (seat.shard != id) return seen;
    return self_is_idle_ ? seen | seat.self : seen & ~seat.self;
  }

  [[nodiscard]] Mask reserved(ShardId id) const noexcept { return observe(id, &Shard::reserved); }
  [[nodiscard]] Mask expectant(ShardId id) const noexcept { return observe(id, &Shard::expectant); }
  [[nodiscard]] Mask shards_with_idle(unsigned word) const noexcept { return board_.summary(word); }

  [[nodiscard]] policy::Reservation reservation(WorkerId id) const noexcept {
    return read(id, &Worker::reservation_line).book.current();
  }

  [[nodiscard]] Duration idle_for(WorkerId id, Instant now) const noexcept {
    return now - std::min(now, read(id, &Worker::reservation_line).idle_since);
  }

  [[nodiscard]] bool is_parked(WorkerId id) const noexcept {
    return read(id, &Worker::inbox_line).state >= Worker::State::parked;
  }

  [[nodiscard]] Duration backlog(WorkerId id, Instant now) const noexcept {
    const Worker& w = read(id, &Worker::status_line);
    return policy::estimate_backlog(now, w.run_should_end, w.waiting(), w.mean_run);
  }

  [[nodiscard]] policy::Load load(WorkerId id, Instant now) const noexcept {
    const Worker& w = read(id, &Worker::status_line);
    return policy::bring_up_to_date(w.load, now - w.load_measured_at, [&] {
      return policy::is_idle(*this, id) ? 0 : 1 + w.waiting();
    });
  }

 private:
  [[nodiscard]] const Worker& read(WorkerId id, Line Worker::* line) const noexcept {
    Worker& w = board_.worker(id);
    board_.read(self_, w.*line);
    return w;
  }

  [[nodiscard]] Mask observe(ShardId id, Bitmap Shard::* which) const noexcept {
    Shard& shard = board_.shards[index(id)];
    const Bitmap& bitmap = shard.*which;
    // A decision takes time, so one that is made again sees what the first attempt missed.
    const Duration age = board_.now + self_.owed - bitmap.changed_at;
    board_.read(self_, shard.line);
    if (age >= 1us || shard.line.writer == no_worker) return bitmap.value;
    const Duration delay = board_.costs.transfer(topology().distance(self_.id, shard.line.writer));
    return age < delay ? bitmap.before : bitmap.value;
  }

  Board& board_;
  Worker& self_;
  bool self_is_idle_;
};

static_assert(policy::View<View>);

}  // namespace bench::sim
