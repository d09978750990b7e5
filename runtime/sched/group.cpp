// Ties a hearth::Group to the first runtime that spawns into it.
#include <hearth/group.hpp>
#include <stdexcept>

#include "sched/lifecycle.hpp"
#include "sched/scheduler.hpp"

class hearth::detail::GroupState {
 public:
  static GroupState& of(const Group& group) noexcept { return *group.state_; }

  std::mutex mutex;
  const Scheduler* scheduler = nullptr;
  unsigned llcs = 0;
  decltype(Fiber::group) shared;  // null if there is only one LLC
};

hearth::Group::Group() : state_{std::make_shared<detail::GroupState>()} {}

void hearth::detail::join_group(Fiber& fiber, const Group& group, const Scheduler& scheduler) {
  GroupState& state = GroupState::of(group);
  const unsigned llcs = scheduler.topology().llcs();
  const std::lock_guard lock{state.mutex};
  if (state.scheduler == nullptr) {
    if (llcs > 1) state.shared = std::make_shared<core::Group<RealMemory>>(llcs);
    state.llcs = llcs;
    state.scheduler = &scheduler;
  }
  if (state.scheduler != &scheduler || state.llcs != llcs) {
    throw std::invalid_argument{"hearth: SpawnOptions::group belongs to another runtime"};
  }
  fiber.group = state.shared;
}
