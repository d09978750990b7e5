#include "sched/group.hpp"

#include <stdexcept>

namespace hearth {

Group::Group() : state_{std::make_shared<detail::GroupState>()} {}

namespace detail {

decltype(Fiber::group) GroupState::join(const Group& group, const Scheduler& scheduler) {
  GroupState& state = *group.state_;
  const unsigned llcs = scheduler.topology().llcs();
  const std::lock_guard lock{state.mutex_};
  if (state.scheduler_ == nullptr) {
    if (llcs > 1) state.core_ = std::make_shared<core::Group<RealMemory>>(llcs);
    state.llcs_ = llcs;
    state.scheduler_ = &scheduler;
  }
  if (state.scheduler_ != &scheduler || state.llcs_ != llcs) {
    throw std::invalid_argument{"hearth: SpawnOptions::group belongs to another runtime"};
  }
  return state.core_;
}

}  // namespace detail
}  // namespace hearth
