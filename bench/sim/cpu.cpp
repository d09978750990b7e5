#include "sim/cpu.hpp"

#include <algorithm>

namespace bench::sim {

// An event is stale if its CPU has been resumed for an earlier one.
void Hardware::run_until(Instant time) {
  for (end = time; !events.empty() && std::get<Instant>(events.top()) < end;) {
    const auto [due, number, cpu, alarm] = events.top();
    events.pop();
    if (alarm != nullptr && due == alarm->rings_at) {
      now = std::exchange(alarm->rings_at, never);
      const auto sleeper = std::ranges::find_if(alarm->cpus, &Cpu::is_parked);
      if (sleeper != alarm->cpus.end()) (*sleeper)->unpark();
    }
    if (cpu == nullptr || due != cpu->resumes_at_) continue;
    now = std::exchange(cpu->resumes_at_, never);
    Cpu::current = cpu;
    cpu->context_ = switcher.jump(cpu->context_, cpu->stack_, *this, false).fctx;
    Cpu::current = nullptr;
    if (!cpu->code_) detail::Switcher::retire(cpu->stack_);
    if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  }
  now = end;
}

void Hardware::set(Alarm& alarm, Instant time) {
  alarm.rings_at = time;
  if (time != never) events.emplace(time, ++posted, nullptr, &alarm);
  Cpu::current->spend(&Account::waking, costs.setting_alarm);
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
  hardware.switcher.jump(self.context_, hardware.switcher.thread_stack(), hardware, true);
}

void Cpu::resume_by(Instant time) {
  if (time >= resumes_at_) return;
  resumes_at_ = std::max(time, now());
  hardware_.events.emplace(resumes_at_, ++hardware_.posted, this, nullptr);
}

void Cpu::sleep_until(Instant time) noexcept {
  Hardware& h = hardware_;
  if (time < h.end && (h.events.empty() || time < std::get<Instant>(h.events.top()))) {
    h.now = std::max(h.now, time);
  } else {
    resume_by(time);
    context_ = h.switcher.jump(context_, h.switcher.thread_stack(), h, false).fctx;
  }
}

void Cpu::spend(Duration Account::* use, Duration length) noexcept {
  hardware_.account.*use += length;
  if (length != Duration::zero()) sleep_until(now() + length);
}

// A reader gets the line from the nearest holder, and a writer must take it from the farthest. The
// access takes effect when that is over. A line that has only lost its place in `held_` is free,
// since that depends on addresses, which differ from run to run.
void Cpu::fetch(std::uintptr_t address, bool writes) noexcept {
  Hardware::Line& line = hardware_.lines[address];
  if (writes ? line.writer == this : std::ranges::count(line.holders, this) != 0) {
    held(address) = address | (line.writer == this ? 1U : 0U);
    return;
  }
  const auto distance = [this](const Cpu* cpu) { return hardware_.topology.distance(id, cpu->id); };
  if (!line.holders.empty()) {
    const auto [nearest, farthest] = std::ranges::minmax(line.holders, {}, distance);
    Duration cost = hardware_.costs.transfer(distance(writes ? farthest : nearest));
    if (writes) cost = (line.free_at = std::max(line.free_at, now()) + cost) - now();
    spend(&Account::sharing, cost);
  }
  for (Cpu* other : line.holders) {
    if ((other->held(address) | 1U) == (address | 1U)) other->held(address) = writes ? 0 : address;
  }
  if (writes) line.holders.clear();
  line.writer = writes ? this : nullptr;
  if (std::ranges::count(line.holders, this) == 0) line.holders.push_back(this);
  held(address) = address | (writes ? 1U : 0U);
  if (writes && line.listener != nullptr && line.listener != this) line.listener->disturb(now());
}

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
