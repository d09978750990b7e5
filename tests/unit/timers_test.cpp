// A worker's timers, without threads.
#include "core/timers.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <deque>
#include <iterator>
#include <set>
#include <utility>

#include "policy/dice.hpp"

namespace hearth::detail {
namespace {

struct Sleeper {
  Sleeper(std::size_t own_number, Instant due) noexcept
      : number{own_number}, timer{*this, word.ticket(), {due, {}}} {
    EXPECT_TRUE(word.park(timer.ticket, true));
  }

  std::size_t number;
  WaitWord word;
  core::Timer<Sleeper> timer;
};

// Times are drawn from a narrow range that moves on, so many are equal, and a new one is often the
// first or the last.
TEST(WorkersTimers, FireInOrderOfTimeAndThenOfArrivalWhateverIsRemoved) {
  std::deque<Sleeper> sleepers;
  core::Timers<Sleeper> timers;
  std::set<std::pair<Instant, std::size_t>> expected;
  policy::Dice dice{1};
  std::size_t fired = 0;
  const auto expect_first = [&](const Sleeper& sleeper, Instant due) {
    ASSERT_FALSE(expected.empty());
    EXPECT_EQ(std::pair(due, sleeper.number), *expected.begin());
    expected.erase(expected.begin());
    ++fired;
  };
  for (Instant now; now < Instant{Duration{2000}}; now += Duration{1}) {
    for (int i = 0; i < 3; ++i) {
      const Instant due = now + Duration{dice.below(8)};
      expected.emplace(due, sleepers.size());
      timers.add(sleepers.emplace_back(sleepers.size(), due).timer);
      ASSERT_EQ(timers.next_due(), expected.begin()->first);
    }
    const auto gone =
        std::next(expected.begin(), static_cast<std::ptrdiff_t>(dice.below(expected.size())));
    timers.remove(sleepers[gone->second].timer);
    timers.remove(sleepers[gone->second].timer);  // as after a claim that the timer has lost
    expected.erase(gone);
    ASSERT_EQ(timers.next_due(), expected.begin()->first);
    timers.fire(now, expect_first);
    ASSERT_EQ(timers.next_due(), expected.empty() ? never : expected.begin()->first);
    ASSERT_GT(timers.next_due(), now);
  }
  timers.fire(Instant{Duration{3000}}, expect_first);
  EXPECT_EQ(fired, 4000U);
}

}  // namespace
}  // namespace hearth::detail
