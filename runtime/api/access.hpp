// A Runtime's internals, for hearth's own tests and tools.
#pragma once

#include <hearth/runtime.hpp>
#include <memory>

#include "sched/scheduler.hpp"

namespace hearth::detail {

struct RuntimeAccess {
  static Scheduler& scheduler(const Runtime& runtime) noexcept { return *runtime.scheduler_; }

  static std::unique_ptr<Runtime> with_clock(const Options& options, Clock clock) {
    return std::unique_ptr<Runtime>{new Runtime{options, clock, true}};
  }

  // One that the program does not know of. Nobody will dump it, so its workers leave SIGURG alone.
  static std::unique_ptr<Runtime> unseen(const Options& options) {
    return std::unique_ptr<Runtime>{new Runtime{options, Clock{}, false}};
  }
};

}  // namespace hearth::detail
