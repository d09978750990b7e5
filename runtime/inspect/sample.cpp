#include "inspect/sample.hpp"

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <exception>
#include <thread>

#include "os/signal_handler.hpp"
#include "os/thread.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): a handler has no argument
constinit std::atomic<const Remote*> asked{nullptr};  // the handler that takes this must answer
constinit std::atomic<Sample*> awaited{nullptr};
constinit std::atomic<const Worker*> unwinding{nullptr};
sigjmp_buf escape;
struct sigaction usual_fault_action;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

void fill(const Worker& worker, Sample& sample) noexcept {
  Fiber* fiber = worker.running();
  if (fiber == nullptr) return;
  sample.fiber = fiber->id;
  sample.held_for = worker.scheduler().config().clock.read() - worker.core.remote.attended_at.get();
  sample.stats = fiber->stats();
  sample.stack.low = fiber->stack->low;
  sample.stack.bytes = fiber->stack->bytes;
  sample.stack.serves_thread = fiber->stack->serves_thread;
  sample.stack.size = fiber->stack_class;
  // The lock's holder may be the interrupted code, half-way through a change of name.
  if (const std::unique_lock lock{fiber->lock, std::try_to_lock}; lock && fiber->extras)
    sample.name_size = fiber->extras->name().copy(sample.name.data(), sample.name.size());
}

void unwind_interrupted(const Worker& worker, Frames& frames) noexcept {
  if (std::uncaught_exceptions() != 0) return;  // it may be inside the unwinder
  // NOLINTNEXTLINE(cert-err52-cpp): the frames that it skips are the C unwinder's
  if (sigsetjmp(escape, 1) == 0) {
    unwinding = &worker;
    frames.capture();
  }
  unwinding = nullptr;
}

// Not every instruction can be unwound from: not those of much hand-written assembly. The unwinder
// then follows a wild address, and the frames so far have to do.
extern "C" void escape_from_fault(int number, siginfo_t* fault, void* context) {
  const Worker* worker = Worker::current();
  if (worker != nullptr && worker == unwinding) siglongjmp(escape, 1);  // NOLINT(cert-err52-cpp)
  os::pass_fault_on(usual_fault_action, number, fault, context);
}

extern "C" void answer_sample(int /*number*/, siginfo_t* /*sender*/, void* /*context*/) {
  const Worker* worker = Worker::current();
  const Remote* own = worker != nullptr ? &worker->core.remote : nullptr;
  if (own == nullptr || !asked.compare_exchange_strong(own, nullptr)) return;
  const int saved = errno;
  Sample& sample = *awaited;
  fill(*worker, sample);
  if (sample.fiber != 0) unwind_interrupted(*worker, sample.frames);
  awaited = nullptr;
  errno = saved;
}

// Returns false if the worker would not take the signal, as in an uninterruptible wait for a disk.
bool ask(Scheduler& scheduler, WorkerId worker, Sample& sample) {
  using namespace std::chrono_literals;
  // The unwinder sets itself up at its first use, which no handler may be.
  std::make_unique<Frames>()->capture();
  struct sigaction usual_sample_action{};
  const os::BorrowedSignal faults{SIGSEGV, escape_from_fault, usual_fault_action};
  const os::BorrowedSignal samples{os::sample_signal, answer_sample, usual_sample_action};
  awaited = &sample;
  asked = &scheduler.remote(worker);
  ::pthread_kill(scheduler.resources(worker).thread, os::sample_signal);
  for (const Instant limit = os::now() + 1s; awaited != nullptr; os::nap(20us)) {
    if (os::now() >= limit && asked.exchange(nullptr) != nullptr) return false;
  }
  return true;
}

}  // namespace

FiberInfo Sample::info() const {
  return {.id = fiber,
          .name = {name.data(), name_size},
          .state = FiberInfo::State::running,
          .waits_for = {},
          .duration = held_for,
          .worker = index(worker),
          .stack_size = bytes_of(stack.size),
          .stats = stats,
          .stack = frames.on(stack)};
}

std::unique_lock<std::mutex> begin_inspection() {
  static std::mutex mutex;
  return std::unique_lock{mutex};
}

std::unique_ptr<Sample> take_sample(Scheduler& scheduler, WorkerId worker) {
  const Remote& remote = scheduler.remote(worker);
  auto sample = std::make_unique<Sample>();
  sample->worker = remote.number.get();
  if (const Worker* self = Worker::current(); self != nullptr && &self->core.remote == &remote) {
    fill(*self, *sample);
    sample->frames.capture();
  } else if (remote.is_busy()) {
    sample->answered = ask(scheduler, worker, *sample);
  }
  return sample;
}

}  // namespace hearth::detail
