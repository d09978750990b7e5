// Ties a hearth::Group to the first runtime that spawns into it.
#pragma once

#include <hearth/group.hpp>
#include <memory>
#include <mutex>

#include "sched/scheduler.hpp"

namespace hearth::detail {

class GroupState {
 public:
  // What a new member holds, which is null if the machine has only one LLC. Throws
  // std::invalid_argument if the group belongs to another runtime.
  static decltype(Fiber::group) join(const Group& group, const Scheduler& scheduler);

 private:
  std::mutex mutex_;
  const Scheduler* scheduler_ = nullptr;
  unsigned llcs_ = 0;
  decltype(Fiber::group) core_;
};

}  // namespace hearth::detail
