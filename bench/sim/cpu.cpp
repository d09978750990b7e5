#include "sim/cpu.hpp"

#include <algorithm>

#include "common/shape.hpp"

namespace bench::sim {

// An event is stale if its CPU has been resumed for an earlier one.
void Hardware::run_until(Instant time) {
  for (end = time; !events.empty() && std::get<Instant>(events.top()) < end;) {
    const auto [due, number, cpu] = events.top();
    events.pop();
    if (due != cpu->resumes_at_) continue;
    now = std::exchange(cpu->resumes_at_, never);
    Cpu::current = cpu;
    cpu->context_ = switcher.jump(cpu->context_, cpu->stack_, *this, false).fctx;
    Cpu::current = nullptr;
    if (!cpu->code_) detail::Switcher::retire(cpu->stack_);
    if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  }
  now = end;
}

Cpu::Cpu(Hardware& hardware, WorkerId own, std::function<void()> code)
    : id{own},
      hardware_{hardware},
      code_{std::move(code)},
      stack_{hardware.stacks.make(detail::stack_class_for(1U << 18U, ""), hardware.unused_pool)},
      context_{detail::Switcher::prepare(stack_, &enter)} {
  resume_by(now());
}

void Cpu::enter(detail::Transfer transfer) noexcept {
  detail::Switcher::arrive();
  Cpu& self = *current;
  Hardware& hardware = self.hardware_;
  self.context_ = transfer.fctx;
  try {
    self.code_();
  } catch (...) {
    hardware.failure = std::current_exception();
  }
  self.code_ = nullptr;
  hardware.switcher.jump(self.context_, hardware.switcher.home(), hardware, true);
}

void Cpu::resume_by(Instant time) {
  if (time >= resumes_at_) return;
  resumes_at_ = std::max(time, now());
  hardware_.events.emplace(resumes_at_, ++hardware_.posted, this);
}

void Cpu::sleep_until(Instant time) noexcept {
  Hardware& h = hardware_;
  if (time < h.end && (h.events.empty() || time < std::get<Instant>(h.events.top()))) {
    h.now = std::max(h.now, time);
  } else {
    resume_by(time);
    context_ = h.switcher.jump(context_, h.switcher.home(), h, false).fctx;
  }
}

void Cpu::spend(Duration Account::* use, Duration length) noexcept {
  hardware_.account.*use += length;
  if (length != Duration::zero()) sleep_until(now() + length);
}

// --- Cache lines. An access takes effect when its transfer ends ---

Hardware::Line& Hardware::line_at(const void* address) {
  const std::uintptr_t number = reinterpret_cast<std::uintptr_t>(address) / line_bytes;
  auto& [known, line] = recent[number & (recent.size() - 1)];
  if (std::exchange(known, number) != number) line = &lines[number];
  return *line;
}

detail::Mask& Cpu::holders_here(Hardware::Line& line) const {
  const Topology& topology = hardware_.topology;
  const unsigned writers = index(topology.seat(line.writer).shard);
  const unsigned own = index(topology.seat(id).shard);
  const unsigned after = own >= writers ? own - writers : own + topology.shards() - writers;
  if (after >= line.holders.size()) line.holders.resize(after + 1);
  return line.holders[after];
}

void Cpu::read(const void* address) noexcept {
  if (current == nullptr) return;
  Cpu& self = *current;
  Hardware::Line& line = self.hardware_.line_at(address);
  if (line.writer == self.id || line.writer == detail::no_worker) return;
  const Topology& topology = self.hardware_.topology;
  const detail::Mask near = self.holders_here(line);
  if ((near & topology.seat(self.id).core) != 0) return;
  const Distance source = near != 0 ? Distance::llc : topology.distance(self.id, line.writer);
  self.spend(&Account::sharing, self.hardware_.costs.transfer(source));
  self.holders_here(line) |= topology.seat(self.id).self;
  line.reach = std::max(line.reach, topology.distance(self.id, line.writer));
}

void Cpu::write(const void* address) noexcept {
  if (current == nullptr) return;
  Cpu& self = *current;
  Hardware::Line& line = self.hardware_.line_at(address);
  if (line.writer == self.id && line.reach == Distance::same) return;
  const Topology& topology = self.hardware_.topology;
  if (line.writer != detail::no_worker) {
    const Distance farthest = std::max(line.reach, topology.distance(self.id, line.writer));
    line.free_at = std::max(line.free_at, self.now()) + self.hardware_.costs.transfer(farthest);
    self.spend(&Account::sharing, line.free_at - self.now());
  }
  line.writer = self.id;
  line.reach = Distance::same;
  line.holders.assign(1, topology.seat(self.id).self);
  if (line.listener != nullptr && line.listener != &self) line.listener->disturb(self.now());
}

// --- Idling ---

void Cpu::spin(Instant until) noexcept {
  const Instant began = now();
  is_spinning_ = true;
  sleep_until(std::max(began + Costs::pause, std::min(until, disturbed_at_)));
  is_spinning_ = false;
  disturbed_at_ = never;
  hardware_.account.spinning += now() - began;
}

void Cpu::disturb(Instant time) {
  disturbed_at_ = std::min(disturbed_at_, time);
  if (is_spinning_) resume_by(time);
}

void Cpu::park(Instant until) noexcept {
  const Costs& costs = hardware_.costs;
  parked_at_ = now();
  if (!is_unparked_) sleep_until(detail::later_by(until, costs.timer_overshoot));
  hardware_.account.waking += std::min(now() - std::exchange(parked_at_, never), costs.rousing);
  is_unparked_ = false;
}

void Cpu::unpark() {
  const Costs& costs = hardware_.costs;
  if (std::exchange(is_unparked_, true)) return;
  if (is_parked()) {
    const double depth = std::min(1.0, seconds(now() - parked_at_) / seconds(1ms));
    const Duration extra = from_nanos(depth * nanos(costs.long_park_wake - costs.short_park_wake));
    resume_by(now() + costs.short_park_wake + extra);
  }
  if (current != nullptr) current->spend(&Account::waking, costs.rousing);
}

}  // namespace bench::sim
