// The live side of a Group: its members' run time, and the preference that policy/ draws from it.
#pragma once

#include <atomic>
#include <hearth/group.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "policy/group.hpp"
#include "sched/live_view.hpp"

namespace hearth::detail {

class GroupState {
 public:
  // The state for a new member to hold, or null if the machine has only one LLC. Throws
  // std::invalid_argument if the group belongs to another runtime.
  static std::shared_ptr<GroupState> join(const Group& group, const Scheduler& scheduler);

  [[nodiscard]] LlcId preferred(Instant now) const noexcept {
    return policy::group_went_idle(reviewed_at_.get(), now) ? no_llc : preferred_.get();
  }

  // Accounts for a member's run, and reviews the preference when that is due.
  void charge(const LiveView& view, LlcId llc, Duration run, Duration waited, Instant now) noexcept;

 private:
  // Written by one LLC's workers, so members in different LLCs share no line.
  struct alignas(os::cache_span) Tally {
    std::atomic<Duration::rep> run{0};
    std::atomic<Duration::rep> demand{0};
  };

  Hint<LlcId> preferred_;
  Hint<Instant> reviewed_at_;
  std::vector<Tally> tallies_;

  std::mutex mutex_;  // guards the rest
  const Scheduler* scheduler_ = nullptr;
  std::optional<policy::GroupRecord> record_;
};

// The LLC that a fiber's group prefers under this policy, if any.
inline LlcId preferred_llc(const Policy& policy, const Fiber& fiber, Instant now) noexcept {
  if (!fiber.group || policy.groups == Policy::Groups::off) [[likely]] {
    return no_llc;
  }
  return fiber.group->preferred(now);
}

}  // namespace hearth::detail
