#include "inspect/sample.hpp"

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <thread>

#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

// Its default action is nothing, so one that arrives late is harmless.
constexpr int sample_signal = SIGURG;

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): a handler has no argument
constinit std::atomic<const Station*> asked{nullptr};  // the handler that takes this must answer
constinit std::atomic<Sample*> awaited{nullptr};
constinit std::atomic<const Worker*> unwinding{nullptr};
sigjmp_buf escape;
struct sigaction usual_fault_action;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

void fill(const Worker& worker, Sample& sample) noexcept {
  const Fiber* fiber = worker.running();
  if (fiber == nullptr) return;
  sample.fiber = fiber->id;
  sample.held_for = worker.scheduler().config().clock.read() - worker.station().attended_at.get();
  sample.stats = fiber->stats();
  // NOLINTNEXTLINE(cert-err52-cpp): the frames that it skips are the C unwinder's
  if (sigsetjmp(escape, 1) == 0) {
    unwinding = &worker;
    sample.frames.capture();
  }
  unwinding = nullptr;
}

// Not every instruction can be unwound from: not those of a throw, nor much hand-written assembly.
// The unwinder then follows a wild address, and the frames so far have to do.
extern "C" void escape_from_fault(int number) {
  const Worker* worker = Worker::current();
  if (worker != nullptr && worker == unwinding) siglongjmp(escape, 1);  // NOLINT(cert-err52-cpp)
  ::sigaction(number, &usual_fault_action, nullptr);  // it is somebody else's, and will repeat
}

extern "C" void answer_sample(int /*number*/) {
  const Worker* worker = Worker::current();
  const Station* own = worker != nullptr ? &worker->station() : nullptr;
  if (own == nullptr || !asked.compare_exchange_strong(own, nullptr)) return;
  const int saved = errno;
  fill(*worker, *awaited);
  awaited = nullptr;
  errno = saved;
}

}  // namespace

std::unique_lock<std::mutex> begin_inspection() {
  static std::mutex mutex;
  return std::unique_lock{mutex};
}

void take_sample(Scheduler& scheduler, WorkerId worker, Sample& into) {
  using namespace std::chrono_literals;
  const Station& station = scheduler.station(worker);
  into.fiber = 0;
  if (const Worker* self = Worker::current(); self != nullptr && &self->station() == &station) {
    return fill(*self, into);
  }
  if (station.idle_since.get() != never) return;
  into.frames.capture();  // the unwinder sets itself up at its first use, which no handler may be

  struct sigaction action{};
  struct sigaction before{};
  action.sa_handler = answer_sample;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  struct sigaction on_fault = action;
  on_fault.sa_handler = escape_from_fault;
  ::sigaction(SIGSEGV, &on_fault, &usual_fault_action);
  awaited = &into;
  asked = &station;
  ::sigaction(sample_signal, &action, &before);
  ::pthread_kill(scheduler.thread_of(worker), sample_signal);
  for (const Instant limit = os::now() + 1s; awaited != nullptr;
       std::this_thread::sleep_for(20us)) {
    if (os::now() >= limit && asked.exchange(nullptr) != nullptr) break;
  }
  ::sigaction(sample_signal, &before, nullptr);
  ::sigaction(SIGSEGV, &usual_fault_action, nullptr);
}

}  // namespace hearth::detail
