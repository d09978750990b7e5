#include "observe/counters.hpp"

namespace hearth {
namespace {

// The fields of a Stats, in the order of detail::Count.
template <class S>
auto fields_of(S& s) noexcept {
  auto& d = s.decisions;
  auto& r = s.reservations;
  auto& t = s.steals;
  return std::array{&d.handoff,   &d.last_worker,   &d.better_core, &d.sibling,  &d.waited,
                    &d.searched,  &d.took_reserved, &d.queued,      &d.pinned,   &d.group,
                    &s.spawned,   &s.finished,      &s.moved,       &s.gave_way, &s.spins,
                    &s.parks,     &r.made,          &r.honoured,    &r.expired,  &r.overridden,
                    &t.impatient, &t.imbalance,     &t.balance,     &t.handoffs, &t.timers,
                    &t.io};
}

}  // namespace

void detail::Counters::add_to(Stats& stats) const noexcept {
  const auto fields = fields_of(stats);
  static_assert(std::tuple_size_v<decltype(fields)> == std::tuple_size_v<decltype(cells_)>);
  for (unsigned i = 0; i < fields.size(); ++i) {
    const std::uint64_t count = (*this)[static_cast<Count>(i)];
    *fields[i] += count;
    if (i < policy::reason_count) stats.wakeups += count;
  }
}

double Stats::moved_share() const noexcept {
  return wakeups == 0 ? 0
                      : std::min(1.0, static_cast<double>(moved) / static_cast<double>(wakeups));
}

Stats operator-(const Stats& later, const Stats& earlier) noexcept {
  Stats between = later;
  between.wakeups -= earlier.wakeups;
  const auto fields = fields_of(between);
  const auto before = fields_of(earlier);
  for (std::size_t i = 0; i < fields.size(); ++i) *fields[i] -= *before[i];
  return between;
}

}  // namespace hearth
