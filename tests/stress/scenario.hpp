// What the stress program's scenarios share. Each runs on a plain thread of its own, beside the
// others, on one runtime.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <hearth/hearth.hpp>
#include <new>
#include <optional>
#include <thread>
#include <vector>

#include "common/random.hpp"

namespace stress {

// Prints the seed and the reason, and aborts.
void require(bool holds, const char* otherwise) noexcept;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_{seed} {}

  std::size_t below(std::size_t bound) { return engine_.below(bound); }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  Dice fork() { return Dice{engine_.next()}; }
  std::chrono::microseconds moment() {
    return std::chrono::microseconds{below(one_in(8) ? 600 : 40)};
  }

 private:
  bench::Random engine_;
};

// Half of the time, a deadline that may well pass.
class MaybeDeadline {
 public:
  explicit MaybeDeadline(Dice& dice) {
    if (dice.one_in(2)) limit_.emplace(dice.moment());
  }

 private:
  std::optional<hearth::Deadline> limit_;
};

inline void dawdle(Dice& dice) {
  if (!hearth::this_fiber::is_fiber() || !dice.one_in(4)) return;
  if (dice.one_in(3)) hearth::this_fiber::sleep_for(dice.moment());
  if (dice.one_in(2)) hearth::this_fiber::yield();
  if (!dice.one_in(40)) return;
  const auto end =
      std::chrono::steady_clock::now() + dice.moment();  // stuck, for others to take over
  while (std::chrono::steady_clock::now() < end) {
  }
}

// A call that fails for want of memory must have changed nothing.
template <class Call>
auto despite_faults(Call call) {
  for (;;) {
    try {
      return call();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it tries again
    }
  }
}

// Fibers and plain threads, of which the caller waits for all.
class Crew {
 public:
  Crew(hearth::Runtime& runtime, Dice& dice) : runtime_{runtime}, dice_{dice} {}

  void add(const std::function<void(Dice&)>& body);
  void add_fiber(const std::function<void(Dice&)>& body);
  void join();

  // With any priority, and sometimes pinned.
  hearth::Task<void> spawn(const std::function<void(Dice&)>& body);

 private:
  hearth::Runtime& runtime_;
  Dice& dice_;
  std::vector<hearth::Task<void>> fibers_;
  std::vector<std::jthread> threads_;
};

// Each returns how many messages, bytes, or the like it has checked.
std::uint64_t pass_messages(hearth::Runtime& runtime, Dice dice);
std::uint64_t take_locks(hearth::Runtime& runtime, Dice dice);
std::uint64_t grow_trees(hearth::Runtime& runtime, Dice dice);
std::uint64_t carry_bytes(hearth::Runtime& runtime, Dice dice);
std::uint64_t flood_a_primitive(hearth::Runtime& runtime, Dice dice);
std::uint64_t fill_pools(hearth::Runtime& runtime, Dice dice);

}  // namespace stress
