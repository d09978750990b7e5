#include "sched/host.hpp"

#include "sched/scheduler.hpp"

namespace hearth::detail {

Clock LiveHost::clock() const noexcept { return scheduler_->config().clock; }

void LiveHost::trace(TraceEvent event, const Fiber* fiber) const noexcept {
  if (fiber != nullptr) {
    event.fiber = fiber->id;
    if (event.kind == TraceEvent::Kind::run && fiber->extras) event.set_name(fiber->extras->name());
  }
  trace_->add(id_, event);
}

void LiveHost::adopt_settings() noexcept { trace_ = scheduler_->trace(); }

void LiveHost::unparked() const noexcept { scheduler_->note_activity(); }

}  // namespace hearth::detail
