#include "io/idle_handlers.hpp"

#include <mutex>

#include "fiber/cancel.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {

IdleHandler::~IdleHandler() {
  if (!owner) return;
  const std::lock_guard lock{owner->lock_};
  owner->handlers_.remove(*this);
}

void IdleHandler::evict_if_idle() noexcept {
  State idle = State::idle;
  if (state.compare_exchange_strong(idle, State::evicted)) cancel(*fiber);
}

IdleHandler& IdleHandlers::enter() {
  Fiber* caller = require_fiber("Server::while_idle()").running();
  IdleHandler& self = *own_;
  if (!self.owner) [[unlikely]] {
    self.fiber = caller;
    self.owner = shared_from_this();
    const std::lock_guard lock{lock_};
    handlers_.push_back(self);
  }
  self.state = IdleHandler::State::idle;
  if (is_closed()) self.evict_if_idle();
  return self;
}

void IdleHandlers::close() noexcept {
  const std::lock_guard lock{lock_};
  if (closed_.exchange(true)) return;
  for (IdleHandler* handler = handlers_.front(); handler != nullptr; handler = handler->link.next) {
    handler->evict_if_idle();
  }
}

IdleSpell::IdleSpell(IdleHandlers& idlers) : self_{idlers.enter()} {}

bool IdleSpell::goes_on() const noexcept { return self_.state != IdleHandler::State::evicted; }

bool IdleSpell::end() noexcept {
  IdleHandler::State seen = self_.state;
  if (seen == IdleHandler::State::idle) {
    self_.state.compare_exchange_strong(seen, IdleHandler::State::busy);
  }
  return seen != IdleHandler::State::evicted;
}

}  // namespace hearth::detail
