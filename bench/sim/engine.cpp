#include "sim/engine.hpp"

#include "core/idler.hpp"

namespace bench::sim {

Engine::Engine(const Topology& topology, const hearth::Policy& policy, const Costs& costs)
    : hardware_{topology, costs}, memory_{topology, costs}, shared_{topology, policy} {
  for (const WorkerId id : topology.all_seats()) {
    Cpu& cpu = cpus_.emplace_back(hardware_, id, [this, id] { run_worker(workers_[index(id)]); });
    hardware_.alarms[index(topology.seat(id).shard)].cpus.push_back(&cpu);
    auto& remote = shared_.add_remote(id);
    remote.poller = std::make_unique<Poller>(cpu, [this](Fiber& fiber) { wake(fiber); });
    hardware_.lines[Hardware::line_of(&remote.inbox)].listener = &cpu;
    workers_.emplace_back(Host{hardware_, tracer, remote.poller.get()}, shared_, id);
  }
  cpus_.emplace_back(hardware_, WorkerId{}, [this] {
    for (; !is_ending_; Cpu::current->sleep_until(now() + detail::tuning::tick)) {
      core::cut_counts_short(shared_);
    }
  });
  run_until(now() + (2 * detail::tuning::tick));
}

// Each thread ends, so that none is left holding a stack.
Engine::~Engine() {
  on_run = nullptr;
  tracer = nullptr;
  is_ending_ = true;
  shared_.stop();
  run_until(never);
}

hearth::Stats Engine::stats() const noexcept {
  hearth::Stats stats;
  outside_.add_to(stats);
  shared_.add_counts({0, shared_.topology.seats()}, stats);
  return stats;
}

void Engine::spawn(Program program, Group* group) {
  Fiber& fiber =
      fibers_.emplace_back(std::move(program), shared_.topology.llcs() > 1 ? group : nullptr);
  fiber.runnable_since = now();
  core::place_from_outside(Host{hardware_, tracer}, shared_, outside_, fiber);
}

void Engine::run_worker(Worker& w) {
  core::Idler idler{w};
  while (Fiber* first = idler.wait_for_work()) {
    for (switch_to(w, first); w.running() != nullptr; run_fiber(w, *w.running())) {
      if (is_ending_) return;
    }
  }
}

void Engine::switch_to(Worker& w, Fiber* next) {
  if (next == nullptr) return w.vacate();
  if (on_run) on_run(w, *next);
  w.begin_run(*next);
}

void Engine::run_fiber(Worker& w, Fiber& fiber) {
  constexpr int lines_of_a_fiber = 4;  // its stack and its control block, which move with it
  Cpu& cpu = *Cpu::current;
  cpu.spend(&Account::switching, costs().fiber_switch);
  const Duration each = costs().transfer(shared_.topology.distance(w.came_from(), w.id));
  cpu.spend(&Account::working, lines_of_a_fiber * each);
  const auto perform = [&](const auto& action) { return this->act(w, action); };
  if (fiber.home != nullptr && !fiber.stay && core::heeds_homes(w.policy(), fiber)) {
    fiber.stay = w.homing().arrive(*fiber.home);
  }
  do {
    if (!std::exchange(fiber.must_retry, false) && !fiber.program.advance()) return exit(w);
  } while (std::visit(perform, fiber.program.state->action) && !is_ending_);
}

bool Engine::act(Worker& w, const Work& work) {
  double length = nanos(work.compute);
  if (work.object != nullptr) length += nanos(memory_.use(*work.object, work.access, w.id, now()));
  // A stream waits on memory, however fast or crowded its core is.
  if (work.access == Access::dependent) {
    int busy = 0;
    for (detail::Mask left = w.seat.core & ~w.seat.self; left != 0; left &= left - 1) {
      const unsigned sibling =
          index(w.id) - w.seat.position + static_cast<unsigned>(std::countr_zero(left));
      busy += workers_[sibling].running() != nullptr ? 1 : 0;
    }
    length *= 1 + (costs().smt_slowdown * busy);
    if (!shared_.topology.is_fast(w.id)) length *= costs().slow_core;
  }
  Cpu::current->spend(&Account::working, from_nanos(length));
  return true;
}

bool Engine::act(Worker& w, const SleepUntil& sleep) {
  Fiber& fiber = *w.running();
  fiber.ticket = fiber.word.ticket();
  fiber.runnable_since = std::max(sleep.time, w.clock.read());
  w.remote.timers.add(fiber.timer.emplace(w.timer_for(fiber.ticket, fiber.runnable_since)));
  return block(w);
}

bool Engine::act(Worker& w, const Send& send) {
  Mailbox& mailbox = *send.to;
  if (mailbox.messages.size() >= mailbox.capacity) return block_on(w, mailbox, mailbox.senders);
  mailbox.messages.push_back(send.message);
  return notify(w, mailbox, mailbox.receivers);
}

bool Engine::act(Worker& w, const Receive& receive) {
  Mailbox& mailbox = *receive.from;
  if (mailbox.messages.empty()) return block_on(w, mailbox, mailbox.receivers);
  if (receive.message != nullptr) *receive.message = mailbox.messages.front();
  mailbox.messages.pop_front();
  return notify(w, mailbox, mailbox.senders);
}

bool Engine::act(Worker& w, MaybeYield /*action*/) {
  if (w.clock.skip_call() || !w.should_give_way()) return true;
  Fiber& fiber = *w.running();
  fiber.runnable_since = now();
  Fiber* next = w.yield();
  switch_to(w, next);
  if (next != &fiber) w.requeue(fiber);
  return false;
}

bool Engine::act(Worker& w, const Spawn& spawn) {
  Fiber* child = nullptr;
  if (ended_.empty()) {
    child = &fibers_.emplace_back(std::move(*spawn.child), nullptr);
  } else {
    child = ended_.back();
    ended_.pop_back();
    std::destroy_at(child);
    std::construct_at(child, std::move(*spawn.child), nullptr);
  }
  child->home = spawn.home;
  child->parent = w.running();
  child->runnable_since = now();
  child->parent->children.push_back(child);
  Cpu::current->spend(&Account::working, costs().spawn);
  w.placer().start(*child);
  return true;
}

// The live host runs a child that has yet to start as a call, for which this is a handoff.
bool Engine::act(Worker& w, Join /*action*/) {
  Fiber& fiber = *w.running();
  if (fiber.children.empty()) return true;
  fiber.is_joining = true;
  fiber.ticket = fiber.word.ticket();
  if (w.policy().handoff) w.list.promote(*fiber.children.front(), fiber);
  return block(w);
}

bool Engine::act(Worker& w, const Arrive& arrive) {
  Fiber& fiber = *w.running();
  if (!core::heeds_homes(w.policy(), fiber)) return true;
  const detail::policy::Route route = w.homing().route(fiber, *arrive.home);
  fiber.home = arrive.home;
  if (route.worker == detail::no_worker || route.worker == w.id) {
    fiber.stay = w.homing().arrive(*arrive.home);
    return true;
  }
  fiber.runnable_since = now();
  switch_to(w, w.begin_move());
  w.end_move(fiber, route.worker, route.patience);
  return false;
}

bool Engine::act(Worker& w, Depart /*action*/) {
  Fiber& fiber = *w.running();
  Home* home = std::exchange(fiber.home, nullptr);
  if (const auto stay = std::exchange(fiber.stay, {})) w.homing().depart(*home, *stay);
  return true;
}

void Engine::exit(Worker& w) {
  Fiber& fiber = *w.running();
  Fiber& parent = *fiber.parent;
  act(w, Depart{});
  w.begin_exit();
  w.count(detail::Count::finished);
  std::erase(parent.children, &fiber);
  if (parent.children.empty() && std::exchange(parent.is_joining, false)) {
    parent.runnable_since = now();
    wake(parent);
  }
  w.end_exit();
  switch_to(w, w.choose_next());
  ended_.push_back(&fiber);
}

// In the order of detail::Worker::park() and of the arrival that follows it.
bool Engine::block(Worker& w) {
  Fiber& fiber = *w.running();
  switch_to(w, w.block());
  if (!fiber.word.park(fiber.ticket, false)) w.placer().place(fiber, w.now(), false);
  return false;
}

bool Engine::block_on(Worker& w, const Mailbox& mailbox, std::deque<Fiber*>& waiters) {
  Fiber& fiber = *w.running();
  fiber.must_retry = true;
  fiber.ticket = fiber.word.ticket();
  waiters.push_back(&fiber);
  if (mailbox.medium != Medium::channel) w.remote.poller->begin_wait();
  return block(w);
}

bool Engine::notify(Worker& w, const Mailbox& mailbox, std::deque<Fiber*>& waiters) {
  Cpu::current->spend(&Account::working, costs().message);
  if (!waiters.empty()) {
    Fiber& fiber = *waiters.front();
    waiters.pop_front();
    fiber.runnable_since = now();
    const WorkerId last = fiber.record.last;
    Poller& poller = *shared_.remote(last).poller;
    if (mailbox.medium == Medium::channel) {
      wake(fiber);
    } else {
      poller.finish(fiber, now() + (last == w.id ? 0ns : costs().interrupt));
    }
  }
  return act(w, MaybeYield{});
}

void Engine::wake(Fiber& fiber) {
  if (fiber.word.claim(fiber.ticket) == detail::WaitWord::Claim::parked ||
      fiber.word.finish_claim()) {
    workers_[index(Cpu::current->id)].placer().wake(fiber);
  }
}

}  // namespace bench::sim
