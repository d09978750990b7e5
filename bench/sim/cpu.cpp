#include "sim/cpu.hpp"

#include <algorithm>

#include "common/shape.hpp"

namespace bench::sim {

using detail::Distance;

Line& Hardware::line_at(const void* address) {
  const std::uintptr_t number = reinterpret_cast<std::uintptr_t>(address) / line_bytes;
  auto& [known, line] = recent[number & (recent.size() - 1)];
  if (std::exchange(known, number) != number) line = &lines[number];
  return *line;
}

void Cpu::start(std::function<void()> body) {
  thread_ = &hardware_.timeline.start([this, run = std::move(body)] {
    current() = this;
    run();
    current() = nullptr;
  });
}

void Cpu::sleep_until(Instant time) noexcept {
  current() = nullptr;
  hardware_.timeline.sleep_until(time);
  current() = this;
}

void Cpu::spend(Duration Account::* use, Duration length) noexcept {
  hardware_.account.*use += length;
  sleep_until(now() + length);
}

detail::Mask& Cpu::holders_here(Line& line) const {
  if (hardware_.topology.seat(line.writer).shard == seat_.shard) return line.holders;
  if (line.afar.empty()) line.afar.resize(hardware_.topology.shards());
  return line.afar[index(seat_.shard)];
}

// An access takes effect when its transfer ends.
void Cpu::share(Line& line) noexcept {
  if (line.writer == id || line.writer == detail::no_worker) return;
  const detail::Mask holders = holders_here(line);
  if ((holders & seat_.core) != 0) return;
  const Distance source =
      holders != 0 ? Distance::llc : hardware_.topology.distance(id, line.writer);
  ++hardware_.account.transfers;
  spend(&Account::sharing, hardware_.costs.transfer(source));
  holders_here(line) |= seat_.self;
  line.reach = std::max(line.reach, hardware_.topology.distance(id, line.writer));
}

void Cpu::own(Line& line) noexcept {
  if (line.writer == id && line.reach == Distance::same) return;
  if (line.writer != detail::no_worker) {
    const Distance farthest = std::max(line.reach, hardware_.topology.distance(id, line.writer));
    if (const Duration cost = hardware_.costs.transfer(farthest); cost != Duration::zero()) {
      line.free_at = std::max(line.free_at, now()) + cost;
      ++hardware_.account.transfers;
      spend(&Account::sharing, line.free_at - now());
    }
  }
  line.writer = id;
  line.reach = Distance::same;
  line.holders = seat_.self;
  line.afar.clear();
  if (line.listener != nullptr && line.listener != this) line.listener->disturb(now());
}

void Cpu::spin(Instant until) noexcept {
  constexpr Duration one_pause = 25ns;
  const Instant began = now();
  is_spinning_ = true;
  sleep_until(std::max(began + one_pause, std::min(until, disturbed_at_)));
  is_spinning_ = false;
  disturbed_at_ = never;
  hardware_.account.spinning += now() - began;
}

void Cpu::disturb(Instant time) {
  disturbed_at_ = std::min(disturbed_at_, time);
  if (is_spinning_) hardware_.timeline.wake(*thread_, time);
}

void Cpu::park(Instant until) noexcept {
  const Costs& costs = hardware_.costs;
  parked_at_ = now();
  if (!is_unparked_) sleep_until(until == never ? never : until + costs.timer_overshoot);
  hardware_.account.waking += std::min(now() - std::exchange(parked_at_, never), costs.rousing);
  is_unparked_ = false;
}

void Cpu::unpark() {
  const Costs& costs = hardware_.costs;
  if (std::exchange(is_unparked_, true)) return;
  if (is_parked()) {
    const double depth = std::min(1.0, seconds(now() - parked_at_) / seconds(1ms));
    const Duration extra = from_nanos(depth * nanos(costs.long_park_wake - costs.short_park_wake));
    hardware_.timeline.wake(*thread_, now() + costs.short_park_wake + extra);
  }
  if (Cpu* waker = current()) waker->spend(&Account::waking, costs.rousing);
}

}  // namespace bench::sim
