// Trees of tasks and scopes, joined, cancelled, detached and failing, of which each node that was
// spawned runs once, unless its parent is told that it could not.
#include <atomic>
#include <memory>

#include "stress/faults.hpp"
#include "stress/scenario.hpp"

namespace stress {
namespace {

struct Planned {};

struct Forest {
  hearth::WaitGroup alive;
  std::atomic<std::uint64_t> ran{0};
};

// It travels with a node's callable, and so ends with it however that goes.
struct Release {
  void operator()(Forest* forest) const { forest->alive.done(); }
};

std::size_t grow(Forest& forest, Dice dice, int depth);

auto node(Forest& forest, Dice& dice, int depth) {
  forest.alive.add();
  return [life = std::unique_ptr<Forest, Release>{&forest}, own = dice.fork(), depth,
          runs = 0]() mutable {
    require(++runs == 1, "a fiber ran twice");
    ++life->ran;
    return grow(*life, own, depth - 1);
  };
}

hearth::SpawnOptions any_spawn_options(Dice& dice) {
  hearth::SpawnOptions options;
  if (dice.one_in(3)) options.stack_size = doomed_stack;
  if (dice.one_in(8)) options.priority = static_cast<hearth::Priority>(dice.below(3));
  if (dice.one_in(8)) options.name = "a node with a name too long to be kept in place";
  return options;
}

void with_tasks(Forest& forest, Dice& dice, int depth) {
  std::array<hearth::Task<std::size_t>, 3> tasks;
  for (auto& task : tasks) task = hearth::spawn(any_spawn_options(dice), node(forest, dice, depth));
  if (dice.one_in(5)) static_cast<void>(hearth::first_of(tasks[0], tasks[1], tasks[2]));
  for (auto& task : tasks) {
    dawdle(dice);
    if (dice.one_in(5)) task.cancel();
    if (dice.one_in(8)) task.detach();
    if (!task.joinable() || dice.one_in(10)) continue;
    const hearth::Result<std::size_t> value =
        dice.one_in(4) ? task.join_for(dice.moment()) : task.join();
    require(!value || value == static_cast<std::size_t>(depth - 1),
            "a join gave another task's value");
  }
}

void with_a_scope(Forest& forest, Dice& dice, int depth) {
  const MaybeDeadline limit{dice};
  hearth::Scope scope{dice.one_in(3) ? 2 : hearth::unbounded};
  // Only a cancellation ends this one.
  const bool needs_cancel = dice.one_in(4) && scope.spawn([] { hearth::Event{}.wait(); });
  for (std::size_t i = dice.below(5); i > 0; --i)
    scope.spawn(any_spawn_options(dice), node(forest, dice, depth));
  dawdle(dice);
  if (needs_cancel) scope.cancel();
  if (!dice.one_in(5)) scope.join();
}

void as_a_leaf(Dice& dice) {
  static const hearth::FiberLocal<std::uint64_t> own_id;
  *own_id = hearth::this_fiber::id();
  std::optional<hearth::PinGuard> pin;
  if (dice.one_in(4)) pin.emplace();
  const unsigned worker = hearth::this_fiber::worker();
  dawdle(dice);
  if (dice.one_in(20)) {
    int calls = 0;
    const MaybeDeadline limit{dice};
    const bool succeeded = hearth::blocking([&] { ++calls; }).has_value();
    require(calls == (succeeded ? 1 : 0), "a blocking call's result is not what happened");
  }
  require(!pin || hearth::this_fiber::worker() == worker, "a pinned fiber moved");
  require(*own_id == hearth::this_fiber::id(), "a fiber has another's local");
}

std::size_t grow(Forest& forest, Dice dice, int depth) {
  require(std::uncaught_exceptions() == 0 && !std::current_exception(),
          "a fiber began with another's exception");
  std::optional<hearth::Shield> shield;
  if (dice.one_in(10)) shield.emplace();
  try {
    if (depth == 0) as_a_leaf(dice);
    if (depth > 0)
      dice.one_in(2) ? with_tasks(forest, dice, depth) : with_a_scope(forest, dice, depth);
    if (dice.one_in(12)) throw Planned{};
  } catch (...) {
    const std::exception_ptr mine = std::current_exception();
    dawdle(dice);
    require(mine == std::current_exception(), "a fiber lost its exception");
    if (dice.one_in(4)) throw;
  }
  return static_cast<std::size_t>(depth);
}

}  // namespace

std::uint64_t grow_trees(hearth::Runtime& runtime, Dice dice) {
  Forest forest;
  for (std::size_t trees = 1 + dice.below(8); trees > 0; --trees) {
    hearth::Task<std::size_t> root =
        runtime.spawn(node(forest, dice, 3 + static_cast<int>(dice.below(4))));
    std::this_thread::sleep_for(dice.moment());
    if (dice.one_in(3)) root.cancel();
    root.detach();
  }
  forest.alive.wait().value();
  return forest.ran;
}

}  // namespace stress
