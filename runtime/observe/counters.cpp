#include "observe/counters.hpp"

namespace hearth {

void detail::add_up(Stats& stats) noexcept {
  const auto counts = counts_in(stats);
  stats.wakeups = 0;
  for (unsigned i = 0; i < policy::reason_count; ++i) stats.wakeups += *counts[i].value;
  stats.moved = stats.moves.sibling + stats.moves.same_llc + stats.moves.farther;
}

void detail::Counters::add_to(Stats& stats) const noexcept {
  const auto counts = counts_in(stats);
  static_assert(std::tuple_size_v<decltype(counts)> == std::tuple_size_v<decltype(cells_)>);
  for (unsigned i = 0; i < counts.size(); ++i) *counts[i].value += (*this)[static_cast<Count>(i)];
  add_up(stats);
}

double Stats::moved_share() const noexcept {
  return wakeups == 0 ? 0
                      : std::min(1.0, static_cast<double>(moved) / static_cast<double>(wakeups));
}

Stats operator-(const Stats& later, const Stats& earlier) noexcept {
  Stats between = later;
  const auto counts = detail::counts_in(between);
  const auto before = detail::counts_in(earlier);
  for (std::size_t i = 0; i < counts.size(); ++i) *counts[i].value -= *before[i].value;
  detail::add_up(between);
  return between;
}

}  // namespace hearth
