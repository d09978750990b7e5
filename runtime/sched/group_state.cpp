#include "sched/group_state.hpp"

#include <stdexcept>

namespace hearth {

Group::Group() : state_{std::make_shared<detail::GroupState>()} {}

namespace detail {

std::shared_ptr<GroupState> GroupState::join(const Group& group, const Scheduler& scheduler) {
  GroupState& state = *group.state_;
  const unsigned llcs = scheduler.topology().llcs();
  const std::lock_guard lock{state.mutex_};
  if (state.scheduler_ == nullptr) {
    state.tallies_ = std::vector<Tally>(llcs);
    state.record_.emplace(llcs);
    state.preferred_.set(no_llc);
    state.scheduler_ = &scheduler;
  }
  if (state.scheduler_ != &scheduler || state.tallies_.size() != llcs) {
    throw std::invalid_argument{"hearth: SpawnOptions::group belongs to another runtime"};
  }
  return llcs > 1 ? group.state_ : nullptr;
}

void GroupState::charge(const LiveView& view, LlcId llc, Duration run, Duration waited,
                        Instant now) noexcept {
  tallies_[index(llc)].run.fetch_add(run.count(), std::memory_order_relaxed);
  tallies_[index(llc)].demand.fetch_add((run + waited).count(), std::memory_order_relaxed);
  if (now - reviewed_at_.get() < tuning::group_review_period) return;
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock || !record_ || now - reviewed_at_.get() < tuning::group_review_period) return;
  for (unsigned i = 0; i < tallies_.size(); ++i) {
    record_->add_run_time(static_cast<LlcId>(i), Duration{tallies_[i].run.exchange(0)});
    record_->add_demand(Duration{tallies_[i].demand.exchange(0)});
  }
  preferred_.set(record_->review(view, now));
  reviewed_at_.set(now);
}

}  // namespace detail
}  // namespace hearth
