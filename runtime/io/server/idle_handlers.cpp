#include "io/server/idle_handlers.hpp"

#include <poll.h>

#include <mutex>

#include "fiber/cancel.hpp"
#include "io/backend/edges.hpp"
#include "os/fd.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// Requests that were sent ahead are answered after shutdown, but a client cannot keep that up.
constexpr unsigned most_late_spells = 64;

bool has_input(int fd) noexcept { return os::events_now(fd, POLLIN) != 0; }

}  // namespace

IdleHandler::~IdleHandler() {
  if (!owner) return;
  const std::lock_guard lock{owner->lock_};
  owner->handlers_.remove(*this);
}

void IdleHandler::before_wait(Ticket ticket) noexcept {
  if (outer != nullptr) outer->before_wait(ticket);
  const State next = fiber->awaiting == Awaiting::read ? State::awaits_input : State::awaits_other;
  if (next == State::awaits_input) input.store(fiber->descriptor, std::memory_order_relaxed);
  State seen = state;
  if (seen == State::evicted || !state.compare_exchange_strong(seen, next)) return;
  if (!owner->is_closed()) return;
  // A poller that has claimed the wait may have emptied the socket already.
  if (next == State::awaits_input &&
      (has_input(fiber->descriptor) || fiber->word.ticket() != ticket))
    return;
  evict_if(next);
}

void IdleHandler::evict_if(State expected) noexcept {
  Listeners due;
  evict_if(expected, due);
  tell(due);
}

void IdleHandler::evict_if(State expected, Listeners& due) noexcept {
  if (state.compare_exchange_strong(expected, State::evicted)) cancel(*fiber, false, due);
}

// If the handler has moved on, whoever has that number tries its read once more.
void IdleHandler::notice_shutdown(Listeners& due) noexcept {
  if (state != State::awaits_input) return evict_if(State::awaits_other, due);
  Edges* edges = Edges::find(input.load(std::memory_order_relaxed));
  if (edges == nullptr) return;
  if (IoWait* wait = edges->raise(Direction::read, EPOLLIN).wait) wake(*wait);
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
  if (is_closed() && ++self.late_spells > most_late_spells)
    self.evict_if(IdleHandler::State::active);
  return self;
}

void IdleHandlers::close() noexcept {
  Listeners due;
  {
    const std::lock_guard lock{lock_};
    if (closed_.exchange(true)) return;
    for (IdleHandler* handler = handlers_.front(); handler != nullptr; handler = handler->link.next)
      handler->notice_shutdown(due);
  }
  tell(due);
}

IdleSpell::IdleSpell(IdleHandlers& idlers)
    : self_{idlers.enter()}, outer_{std::exchange(self_.fiber->extras->observer, &self_)} {
  self_.fiber->is_observed = true;
  if (outer_ != &self_) self_.outer = outer_;
}

bool IdleSpell::goes_on() const noexcept { return self_.state != IdleHandler::State::evicted; }

bool IdleSpell::end() noexcept {
  self_.fiber->extras->observer = outer_;
  self_.fiber->is_observed = outer_ != nullptr;
  IdleHandler::State seen = self_.state;
  if (seen != IdleHandler::State::active && seen != IdleHandler::State::evicted) {
    self_.state.compare_exchange_strong(seen, IdleHandler::State::active);
  }
  return seen != IdleHandler::State::evicted;
}

}  // namespace hearth::detail
