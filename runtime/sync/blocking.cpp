#include "sync/blocking.hpp"

#include <hearth/blocking.hpp>
#include <hearth/deadline.hpp>

#include "sched/heritage.hpp"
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
  if (worker != nullptr) {
    worker->refuse_if_forked();
    call->kind = index(worker->running()->kind);
  }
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

ThreadPool& pool_for(Errand errand, const Worker& worker) noexcept {
  return (*worker.scheduler().config().blocking_pools)[errand];
}

}  // namespace

Result<void> run_blocking(std::function<void()> work, bool abandonable) {
  const Worker* worker = fiber_worker();
  if (worker == nullptr) return run_on_this_thread(work);
  return run_users_call(pool_for(Errand::users, *worker), std::move(work), abandonable);
}

void run_clean_up(std::function<void()> work) {
  const Shield shield;
  static_cast<void>(run_in_pool(Errand::clean_up, std::move(work)));
}

Result<void> run_users_call(ThreadPool& pool, std::function<void()> work, bool abandonable) {
  const auto call = std::make_shared<ThreadPool::Call>();
  call->work = std::move(work);
  call->number = unique_number();
  Heritage& heritage = call->heritage = copy_heritage();
  if (const std::uint64_t* origin = find_bound(heritage.origins, pool.key()))
    call->origin = *origin;
  heritage.origins = rebind(heritage.origins, pool.key(), call->number);
  heritage.callers_deadline = deadline_for_helper();
  return submit_and_wait(pool, call, abandonable);
}

Result<void> run_in_pool(Errand errand, std::function<void()> work, bool abandonable) {
  const Worker* worker = fiber_worker();
  if (worker == nullptr) return run_on_this_thread(work);
  const auto call = std::make_shared<ThreadPool::Call>();
  call->work = std::move(work);
  return submit_and_wait(pool_for(errand, *worker), call, abandonable);
}

}  // namespace hearth::detail
