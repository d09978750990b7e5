// More calls of blocking() than it has threads, which are interrupted and wait for each other.
#include <atomic>

#include "stress/scenario.hpp"

namespace stress {
namespace {

struct Calls {
  // A call runs if and only if it succeeds.
  void make(Dice& dice, std::size_t depth) {
    const MaybeDeadline limit{dice};
    bool has_run = false;
    const auto work = [&] {
      has_run = true;
      ++total;
      if (dice.one_in(3)) std::this_thread::sleep_for(dice.moment());
      if (dice.one_in(3) && depth < 3) nest(dice, depth + 1);
    };
    const bool succeeded = despite_faults([&] { return hearth::blocking(work); }).has_value();
    require(succeeded == has_run, "a blocking call ran though it failed, or the reverse");
  }

  void nest(Dice& dice, std::size_t depth) try {
    runtime.run([&] { make(dice, depth); });
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it got no stack
  }

  hearth::Runtime& runtime;
  std::atomic<std::uint64_t> total{0};
};

}  // namespace

std::uint64_t fill_pools(hearth::Runtime& runtime, Dice dice) {
  Calls calls{runtime};
  Crew crew{runtime, dice};
  for (std::size_t i = 1 + dice.below(12); i > 0; --i) {
    crew.add_fiber([&](Dice& own) {
      for (std::size_t left = own.below(6); left > 0; --left) calls.make(own, 0);
    });
  }
  for (std::size_t i = dice.below(4); i > 0; --i) {
    const hearth::Task<void> cancelled = crew.spawn([&](Dice& own) { calls.make(own, 0); });
    std::this_thread::sleep_for(dice.moment());
  }
  crew.join();
  return calls.total;
}

}  // namespace stress
