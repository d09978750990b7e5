#include "observe/counters.hpp"

#include <functional>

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
  for (std::size_t i = 0; i < delays_.size(); ++i)
    stats.wakeup_delays.counts[i] += delays_[i].load();
  stats.wakeup_delays.total += std::chrono::duration<double, std::nano>{total_delay_ns_.load()};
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
  between.spares_called -= earlier.spares_called;
  Stats::Delays& delays = between.wakeup_delays;
  std::ranges::transform(delays.counts, earlier.wakeup_delays.counts, delays.counts.begin(),
                         std::minus{});
  delays.total -= earlier.wakeup_delays.total;
  detail::add_up(between);
  return between;
}

}  // namespace hearth
