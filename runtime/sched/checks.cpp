#include <cerrno>
#include <hearth/detail/checks.hpp>
#include <utility>

#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// As another fiber's calls might. Never inlined, since the address differs after a move.
[[gnu::noinline]] void spoil_errno() noexcept { errno = ENOTRECOVERABLE; }

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
constinit std::atomic<bool> has_made_checked_runtime{false};

bool pin_if_checked() noexcept {
  const Worker* worker = fiber_worker();
  return worker != nullptr && worker->scheduler().is_checked() &&
         !worker->running()->is_in_listener && !worker->is_spare() &&
         !std::exchange(worker->running()->pinned, true);
}

void unpin() noexcept { Worker::current()->running()->pinned = false; }

// The fiber needs both workers, stuck or not. That is how a std::mutex that it holds comes to
// light.
void move_and_unpin() noexcept {
  Worker& worker = *Worker::current();
  const unsigned workers = worker.scheduler().topology().workers();
  spoil_errno();
  if (workers > 1)
    worker.move_and_pin(static_cast<WorkerId>((index(worker.core.id) + 1) % workers));
  unpin();
  spoil_errno();
}

void KnownHolder::refuse_if_caller(const Context* holder) noexcept {
  const Worker* worker = fiber_worker();
  if (worker == nullptr || worker->running() != holder || !worker->scheduler().is_checked()) return;
  Scheduler& scheduler = worker->scheduler();
  os::die("a Mutex was locked again by its holder, which would wait for ever: " +
          scheduler.config().describe_caller(scheduler));
}

}  // namespace hearth::detail
