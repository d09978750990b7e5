#include "sync/blocking.hpp"

#include <hearth/blocking.hpp>
#include <hearth/deadline.hpp>

#include "sched/inheritance.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// A loop of calls that fail must let other fibers run.
Result<void> fail_fairly(std::error_code error) noexcept {
  give_way();
  return error;
}

Result<void> run_on_this_thread(const std::function<void()>& work) {
  if (const std::errc error = interruption(); error != no_error) return error;
  work();
  return {};
}

VirtualClock* virtual_clock_of(const Worker* worker) noexcept {
  return worker != nullptr ? worker->scheduler().config().virtual_clock.get() : nullptr;
}

// A helper thread goes by real time.
Instant deadline_for_helper() noexcept {
  const Instant deadline = Deadline::current().value_or(never);
  if (deadline == never || virtual_clock_of(fiber_worker()) == nullptr) return deadline;
  return later_by(os::now(), saturate(deadline - current_time()));
}

// The reminders grow rarer, so that a long queue costs little.
void wait_for_turn(ThreadPool& pool, ThreadPool::Call& call) {
  const RoutineTimeouts reminders;
  Duration period = std::chrono::milliseconds{100};
  while (!call.done.wait_for(period) && interruption() == no_error && pool.remind(call))
    period *= 2;
}

Result<void> submit_and_wait(ThreadPool& pool, const std::shared_ptr<ThreadPool::Call>& call,
                             bool abandonable) {
  if (const std::errc error = interruption(); error != no_error)
    return fail_fairly(std::make_error_code(error));
  const EndsElsewhere if_checked;
  const Worker* worker = fiber_worker();
  if (worker != nullptr) worker->refuse_if_forked();
  const VirtualClock::Hold hold{virtual_clock_of(worker)};
  const Result<ThreadPool::Prospect> prospect = pool.submit(call);
  if (!prospect) return fail_fairly(prospect.error());
  Context& self = current_context();
  self.in_blocking_call = true;
  if (*prospect == ThreadPool::Prospect::waits_its_turn) wait_for_turn(pool, *call);
  Result<void> waited = call->done.wait();
  if (!waited && !pool.give_up(*call, abandonable)) {
    const Shield shield;
    waited = call->done.wait();
  }
  self.in_blocking_call = false;
  return waited;
}

ThreadPool& pool_for(PoolKind kind, const Worker& worker) noexcept {
  return (*worker.scheduler().config().blocking_pools)[kind];
}

}  // namespace

Result<void> run_blocking(const std::function<void()>& work) {
  const Worker* worker = fiber_worker();
  if (worker == nullptr) return run_on_this_thread(work);
  return run_users_call(pool_for(PoolKind::users, *worker), work);
}

void run_clean_up(std::function<void()> work) {
  const Shield shield;
  static_cast<void>(run_in_pool(PoolKind::clean_up, std::move(work)));
}

// The caller is suspended for as long as the call runs, so the call can stand in for it.
Result<void> run_users_call(ThreadPool& pool, const std::function<void()>& work) {
  Extras& callers = callers_extras();
  std::uint64_t cut_short_at = 0;
  const auto call = std::make_shared<ThreadPool::Call>();
  call->work = [&] {
    Context& helper = current_context();
    helper.cut_short_at = 0;
    callers_extras().swap_locals(callers);
    work();
    callers_extras().swap_locals(callers);
    cut_short_at = helper.cut_short_at;
  };
  call->inheritance = copy_inheritance();
  call->inheritance.callers_deadline = deadline_for_helper();
  pool.trace_descent(*call);
  const Result<void> ran = submit_and_wait(pool, call, false);
  current_context().share_cut(cut_short_at);
  return ran;
}

Result<void> run_in_pool(PoolKind kind, std::function<void()> work, bool abandonable) {
  const Worker* worker = fiber_worker();
  if (worker == nullptr) return run_on_this_thread(work);
  const auto call = std::make_shared<ThreadPool::Call>();
  call->work = std::move(work);
  return submit_and_wait(pool_for(kind, *worker), call, abandonable);
}

}  // namespace hearth::detail
