#include "sched/visit.hpp"

#include <pthread.h>

#include <memory>
#include <mutex>
#include <new>

#include "fiber/sanitizers.hpp"
#include "os/at_load.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

static_assert(sizeof(HomeState) <= 256, "home.hpp says so");

class UnusedHomes {
 public:
  static UnusedHomes& all() noexcept {
    static constinit UnusedHomes homes;
    return homes;
  }

  HomeState* take() noexcept {
    std::unique_lock lock{lock_};
    if (first_ != nullptr) return std::exchange(first_, first_->next_unused);
    lock.unlock();
    constexpr std::size_t batch = 16;  // one by one, aligning them would nearly double their size
    auto* made = new (std::nothrow) HomeState[batch];
    sanitizers::may_leak(made);  // a forked child loses its way to them
    for (std::size_t i = 1; made != nullptr && i < batch; ++i) add(made[i]);
    return made;
  }

  void add(HomeState& home) noexcept {
    if (const std::unique_lock learning{home.lock, std::try_to_lock}) home.forget();
    const std::lock_guard lock{lock_};
    home.next_unused = std::exchange(first_, &home);
  }

 private:
  SpinLock lock_;
  HomeState* first_ = nullptr;
};

// The child of a fork() starts with none, since another thread may have had the lock.
HEARTH_AT_LOAD void forget_homes_at_fork() noexcept {
  ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&UnusedHomes::all()); });
}

}  // namespace

HomeState* state_of(const Home& home) noexcept {
  HomeState* state = home.state_.load(std::memory_order_acquire);
  if (state != nullptr) [[likely]] {
    return state;
  }
  HomeState* made = UnusedHomes::all().take();
  if (made == nullptr || home.state_.compare_exchange_strong(state, made)) return made;
  UnusedHomes::all().add(*made);
  return state;
}

Visit::Visit(const Home& home) noexcept {
  const EndsElsewhere if_checked;
  Worker* worker = fiber_worker();
  if (worker == nullptr) return;
  Fiber& fiber = *worker->running();
  if (!core::heeds_homes(worker->core.policy(), fiber) || worker->scheduler().is_in_forked_child())
    return;
  HomeState* state = state_of(home);
  if (state == nullptr) return;
  worker = Worker::current();  // an allocation inside cooperative() may have moved the fiber
  outer_ = static_cast<HomeState*>(fiber.home);
  const policy::Route route = worker->core.homing().route(fiber, *state);
  if (route.worker != no_worker && route.worker != worker->core.id) {
    if (fiber.left == no_worker && !worker->is_spare()) fiber.left = worker->core.id;
    worker->move_to(route.worker, route.patience);
  }
  fiber.home = home_ = state;
  stay_ = Worker::current()->core.homing().arrive(*state);
}

Visit::Visit(HomeState& home) noexcept
    : home_{&home}, stay_{Worker::current()->core.homing().arrive(home)} {}

void Visit::end() noexcept {
  Worker& worker = *Worker::current();
  worker.running()->home = outer_;
  worker.core.homing().depart(*home_, stay_);
}

void run_as_visit(Fiber& fiber) {
  if (!core::heeds_homes(Worker::current()->core.policy(), fiber)) return fiber.job->run();
  const Visit visit{static_cast<HomeState&>(*fiber.home)};
  fiber.job->run();
}

}  // namespace hearth::detail

hearth::Home::~Home() {
  if (detail::HomeState* state = state_.load(std::memory_order_acquire)) {
    detail::UnusedHomes::all().add(*state);
  }
}
