// A group's run time in each LLC, and the preference that policy/group.hpp draws from it.
#pragma once

#include <mutex>
#include <vector>

#include "lockfree/memory.hpp"
#include "os/cpu.hpp"
#include "policy/group.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

template <class Memory>
class alignas(os::cache_span) Group {
 public:
  explicit Group(unsigned llcs) : tallies_(llcs), record_{llcs} { preferred_.set(no_llc); }

  [[nodiscard]] LlcId preferred(Instant now) const noexcept {
    return policy::group_went_idle(reviewed_at_.get(), now) ? no_llc : preferred_.get();
  }

  // Accounts for a member's run, and reviews the preference when that is due.
  template <policy::View V>
  void charge(const V& view, LlcId llc, Duration run, Duration waited) noexcept {
    const Instant now = view.now();
    tallies_[index(llc)].run.fetch_add(run.count(), std::memory_order_relaxed);
    tallies_[index(llc)].demand.fetch_add((run + waited).count(), std::memory_order_relaxed);
    const auto is_due = [&] { return now - reviewed_at_.get() >= tuning::tick; };
    if (!is_due()) return;
    const std::unique_lock lock{lock_, std::try_to_lock};
    if (!lock || !is_due()) return;
    for (unsigned i = 0; i < tallies_.size(); ++i) {
      record_.add(static_cast<LlcId>(i), Duration{tallies_[i].run.exchange(0)},
                  Duration{tallies_[i].demand.exchange(0)});
    }
    preferred_.set(record_.review(view));
    reviewed_at_.set(now);
  }

 private:
  // Written by one LLC's workers, so members in different LLCs share no line.
  struct alignas(os::cache_span) Tally {
    Word<Duration::rep, Memory> run{0};
    Word<Duration::rep, Memory> demand{0};
  };

  Hint<LlcId, Memory> preferred_;
  Hint<Instant, Memory> reviewed_at_;
  std::vector<Tally> tallies_;
  Memory::Lock lock_;  // guards the record
  policy::GroupRecord record_;
};

// The LLC that a fiber's group prefers under this policy, if any.
template <class Fiber>
LlcId preferred_llc(const Policy& policy, const Fiber& fiber, Instant now) noexcept {
  if (!fiber.group || policy.groups == Policy::Groups::off) [[likely]] {
    return no_llc;
  }
  return fiber.group->preferred(now);
}

}  // namespace hearth::detail::core
