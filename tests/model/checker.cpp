#include "model/checker.hpp"

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <utility>

namespace model {
namespace {

namespace context = boost::context::detail;

constexpr unsigned slots = std::tuple_size_v<VectorClock>;

struct Failed {};

struct Thread {
  std::function<void()> body;  // empty once it has ended
  const std::function<bool()>* waits_until = nullptr;
  context::fcontext_t saved = nullptr;
  VectorClock clock{};
};

void join(VectorClock& into, const VectorClock& other) {
  std::ranges::transform(into, other, into.begin(), std::ranges::max);
}

// Depth first over the tree of choices, replaying the path to each leaf from the root.
class Explorer {
 public:
  unsigned choose(unsigned options) {
    if (options == 1) return 0;
    if (depth_ == path_.size()) path_.push_back({0, options});
    return path_[depth_++].taken;
  }

  bool next_path() {
    while (!path_.empty() && ++path_.back().taken == path_.back().options) path_.pop_back();
    depth_ = 0;
    return !path_.empty();
  }

 private:
  struct Choice {
    unsigned taken;
    unsigned options;
  };

  std::vector<Choice> path_;
  std::size_t depth_ = 0;
};

struct World {
  VectorClock& clock() { return threads[current].clock; }

  [[nodiscard]] bool can_run(unsigned t) const {
    return threads[t].body && (threads[t].waits_until == nullptr || (*threads[t].waits_until)());
  }

  void switch_to(unsigned next) {
    if (next == current) return;
    left = std::exchange(current, next);
    const context::transfer_t back = context::jump_fcontext(threads[next].saved, nullptr);
    threads[left].saved = back.fctx;
  }

  // Thread 0 takes over once no other can run.
  void schedule() {
    std::array<unsigned, slots> runnable{};
    unsigned count = 0;
    const bool could_go_on = can_run(current);
    if (could_go_on) runnable[count++] = current;
    for (unsigned t = 1; t < slots && (!could_go_on || left_to_spend.preemptions > 0); ++t) {
      if (t != current && can_run(t)) runnable[count++] = t;
    }
    const unsigned next = count == 0 ? 0 : runnable[explorer.choose(count)];
    if (could_go_on && next != current) --left_to_spend.preemptions;
    switch_to(next);
  }

  void step() {
    if (current != 0) schedule();
    ++clock()[current];
  }

  [[nodiscard]] bool is_seq_cst(std::memory_order order) const {
    return order == std::memory_order_seq_cst && !left_to_spend.drop_seq_cst;
  }

  Explorer explorer;
  Bounds left_to_spend;
  std::array<Thread, slots> threads;
  unsigned current = 0;
  unsigned left = 0;
  std::string failure;
};

World& world() {
  static World the_world;
  return the_world;
}

void thread_main(context::transfer_t from) {
  World& w = world();
  w.threads[w.left].saved = from.fctx;
  w.threads[w.current].body();
  w.threads[w.current].body = nullptr;
  w.schedule();
}

}  // namespace

Verdict explore(const Bounds& bounds, const std::function<void()>& scenario) {
  World& w = world();
  w = {};
  Verdict verdict;
  do {
    w.left_to_spend = bounds;
    w.threads = {};
    ++verdict.executions;
    try {
      scenario();
    } catch (const Failed&) {
      verdict.failure = w.failure;
    }
  } while (verdict.failure.empty() && w.explorer.next_path());
  return verdict;
}

void in_parallel(std::initializer_list<std::function<void()>> threads) {
  constexpr std::size_t stack_bytes = std::size_t{256} * 1024;
  static std::vector<std::byte> stacks(slots * stack_bytes);
  World& w = world();
  for (unsigned t = 1; t <= threads.size(); ++t) {
    auto* const saved = context::make_fcontext(&stacks[t * stack_bytes], stack_bytes, thread_main);
    w.threads[t] = {threads.begin()[t - 1], nullptr, saved, w.clock()};
  }
  w.schedule();
  if (!w.failure.empty()) throw Failed{};
  for (const Thread& thread : w.threads) {
    require(!thread.body, "a thread waits for ever");
    join(w.clock(), thread.clock);
  }
}

// A thread cannot unwind through the code under test, so it is left where it stands.
void require(bool holds, const char* otherwise) {
  if (holds) return;
  world().failure = otherwise;
  world().switch_to(0);
  throw Failed{};
}

void await(const std::function<bool()>& ready) {
  World& w = world();
  w.threads[w.current].waits_until = &ready;
  if (!ready()) w.schedule();
  w.threads[w.current].waits_until = nullptr;
}

void Location::step() const {
  world().step();
  require(self_ == this, "an atomic was used after it was destroyed");
}

void Location::observe(Store& store, std::memory_order order) {
  World& w = world();
  if (store.seen_at[w.current] == 0) store.seen_at[w.current] = w.clock()[w.current];
  if (order != std::memory_order_relaxed && order != std::memory_order_release)
    join(w.clock(), store.released);
}

std::uint64_t Location::load(std::memory_order order) {
  World& w = world();
  step();
  const auto hides_earlier_ones = [&](const Store& store) {
    for (unsigned t = 0; t < slots; ++t) {
      if (store.seen_at[t] != 0 && store.seen_at[t] <= w.clock()[t]) return true;
    }
    return store.is_seq_cst && w.is_seq_cst(order);
  };
  unsigned visible = 1;
  if (w.left_to_spend.stale_loads > 0) {
    while (visible < stores_.size() && !hides_earlier_ones(stores_[stores_.size() - visible]))
      ++visible;
  }
  const unsigned age = w.explorer.choose(visible);
  if (age != 0) --w.left_to_spend.stale_loads;
  Store& store = stores_[stores_.size() - 1 - age];
  observe(store, order);
  return store.value;
}

void Location::append(std::uint64_t value, std::memory_order order, VectorClock released) {
  World& w = world();
  const bool releases = order != std::memory_order_relaxed && order != std::memory_order_acquire;
  if (releases && !w.left_to_spend.drop_release) join(released, w.clock());
  stores_.push_back({value, w.is_seq_cst(order), released});
  observe(stores_.back(), std::memory_order_relaxed);
}

void Location::store(std::uint64_t value, std::memory_order order) {
  step();
  append(value, order, {});
}

std::uint64_t Location::begin() {
  step();
  return peek();
}

// It carries on the release sequence of the store that it read.
void Location::commit(std::uint64_t value, std::memory_order order) {
  observe(stores_.back(), order);
  append(value, order, stores_.back().released);
}

void Location::abandon(std::memory_order order) { observe(stores_.back(), order); }

int& Plain::use() {
  World& w = world();
  require(last_use_ <= w.clock()[last_user_], "a data race");
  last_user_ = w.current;
  last_use_ = ++w.clock()[w.current];
  return value_;
}

}  // namespace model
