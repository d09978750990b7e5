#include <hearth/detail/awaiters.hpp>
#include <mutex>
#include <system_error>

#include "fiber/sanitizers.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {

// NOLINTNEXTLINE(misc-use-internal-linkage): g++ warns of such a type in a coroutine
struct Suspension {
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is called on an object
  [[nodiscard]] bool await_ready() const noexcept { return false; }

  [[nodiscard]] std::coroutine_handle<> await_suspend(StandIn::Handle self) {
    promise = &self.promise();
    return (*suspend)(self);
  }

  // Returns whether the caller is still there. If so, it stays until the stand-in has ended.
  [[nodiscard]] bool await_resume() const noexcept {
    const std::lock_guard lock{promise->lock};
    if (promise->stage == StandIn::Stage::abandoned) return false;
    promise->stage = StandIn::Stage::resumed;
    return true;
  }

  const Suspend* suspend;
  StandIn* promise = nullptr;
};

namespace {

StandIn::Started stand_in(const Suspend* suspend, const std::function<void()>* take) {
  const bool is_wanted = co_await Suspension{suspend};
  if (is_wanted) (*take)();
}

// Waits for the stand-in to end, or else, if there is a scheduler, for that to give up.
void wait_for_stand_in(StandIn& promise, Scheduler* scheduler) noexcept {
  std::unique_lock lock{promise.lock};
  if (promise.stage == StandIn::Stage::ended) return;
  Waiter self;
  Waiter straggler;  // armed before `self` can be claimed, so that both stand for one wait
  promise.caller.push_back(self);
  lock.unlock();
  if (scheduler != nullptr) {
    const std::lock_guard guard{scheduler->stragglers.lock};
    scheduler->stragglers.waiters.push_back(straggler);
  }
  static_cast<void>(block(Awaiting::event, self, Interrupt::none));
  if (scheduler != nullptr) {
    const std::lock_guard guard{scheduler->stragglers.lock};
    scheduler->stragglers.waiters.withdraw(straggler);
  }
  lock.lock();
  promise.caller.withdraw(self);
}

// Fails if the stand-in has been resumed.
bool abandon_stand_in(StandIn::Handle handle, std::shared_ptr<void> operand) noexcept {
  StandIn& promise = handle.promise();
  const std::lock_guard lock{promise.lock};
  if (promise.stage != StandIn::Stage::waiting) return false;
  promise.stage = StandIn::Stage::abandoned;
  promise.operand = std::move(operand);
  sanitizers::may_leak(handle.address());
  return true;
}

}  // namespace

// Never inlined, so that its locals are not in the frame, which is freed before they go.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the language requires that
[[gnu::noinline]] void StandIn::Ending::await_suspend(Handle self) const noexcept {
  StandIn& promise = self.promise();
  Wakeup woken;
  std::unique_lock guard{promise.lock};
  if (promise.stage == Stage::abandoned) {
    guard.unlock();
    return self.destroy();
  }
  promise.stage = Stage::ended;
  promise.caller.notify_one(woken);
}

void await_in_stand_in(const Suspend& suspend, const std::function<void()>& take,
                       std::shared_ptr<void> operand) {
  const GiveWayAfter fairness;
  const StandIn::Handle handle = stand_in(&suspend, &take).handle;
  const Worker* worker = fiber_worker();
  if (operand && worker != nullptr && !worker->running()->shielded) {
    wait_for_stand_in(handle.promise(), &worker->scheduler());
    if (abandon_stand_in(handle, std::move(operand))) {
      throw std::system_error{std::make_error_code(std::errc::operation_canceled),
                              "hearth: the runtime ended during await()"};
    }
  }
  wait_for_stand_in(handle.promise(), nullptr);
  const std::exception_ptr exception = std::move(handle.promise().exception);
  handle.destroy();
  if (exception) std::rethrow_exception(exception);
}

}  // namespace hearth::detail
