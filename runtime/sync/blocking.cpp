#include <hearth/blocking.hpp>
#include <hearth/deadline.hpp>

#include "sched/wait.hpp"
#include "sync/blocking_pool.hpp"

namespace hearth::detail {

Result<void> run_blocking(std::function<void()> work, bool abandonable) {
  return run_in_pool(Errand::users, std::move(work), abandonable);
}

void run_clean_up(std::function<void()> work) {
  const Shield shield;
  static_cast<void>(run_in_pool(Errand::clean_up, std::move(work)));
}

Result<void> run_in_pool(Errand errand, std::function<void()> work, bool abandonable) {
  if (const std::errc error = interruption(); error != no_error) {
    give_way();
    return error;
  }
  const Worker* worker = fiber_worker();
  if (worker == nullptr) {
    work();
    return {};
  }
  worker->refuse_if_forked();
  Fiber& self = *worker->running();
  BlockingPool& pool = (*worker->scheduler().config().blocking_pools)[errand];
  const auto call = std::make_shared<BlockingPool::Call>();
  call->work = std::move(work);
  call->kind = index(self.kind);
  if (const Result<void> submitted = pool.submit(call, self.lineage.origin); !submitted)
    return submitted;
  self.in_blocking_call = true;
  Result<void> waited = call->done.wait();
  if (!waited && !pool.give_up(*call, abandonable)) {
    const Shield shield;
    waited = call->done.wait();
  }
  self.in_blocking_call = false;
  return waited;
}

}  // namespace hearth::detail
