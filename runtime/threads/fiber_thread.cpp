#include "threads/fiber_thread.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "hooks/serve.hpp"
#include "hooks/signals.hpp"
#include "os/futex.hpp"
#include "sched/wait.hpp"
#include "threads/keeper.hpp"

namespace hearth::detail {
namespace {

namespace contexts = boost::context::detail;

// One mapping holds the object, a copy of a signal's context, and the stack of the sleeping kernel
// thread. A few pages of it are ever touched.
constexpr std::size_t context_at = 4096;
constexpr std::size_t context_bytes = std::size_t{28} << 10U;
constexpr std::size_t sleepers_stack_bytes = std::size_t{64} << 10U;
constexpr std::size_t mapping_bytes = context_at + context_bytes + sleepers_stack_bytes;
static_assert(sizeof(FiberThread) <= context_at);

// A poke misses if it finds the worker in hearth's own code.
constexpr Duration poke_again_after = std::chrono::microseconds{200};

// The keeper may need a lock that the applicant holds.
constexpr Duration longest_application = std::chrono::milliseconds{100};

std::atomic<std::uint32_t>& summons_of(pid_t thread) noexcept {
  static constinit std::array<std::atomic<std::uint32_t>, 4096> all{};
  return all[static_cast<unsigned>(thread) % all.size()];
}

// The floating-point modes go with the thread.
Transfer pass_to(SavedContext context, void* message) noexcept {
  const os::FloatMode mode;
  const Transfer back = contexts::jump_fcontext(context, message);
  mode.apply();
  return back;
}

}  // namespace

void summon(pid_t thread) noexcept { ++summons_of(thread); }

FiberThread::FiberThread(ThreadRecord* record) noexcept : record_{record} {
  tally.thread = static_cast<pid_t>(os::system_call(SYS_gettid));
}

FiberThread* FiberThread::make(ThreadRecord* record) noexcept {
  const long memory = os::system_call(SYS_mmap, nullptr, mapping_bytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return memory > 0 ? ::new (reinterpret_cast<void*>(memory)) FiberThread{record} : nullptr;
}

void FiberThread::release() noexcept {
  if (--shares_ == 0) os::system_call(SYS_munmap, this, mapping_bytes);
}

// --- On its kernel thread ---

// It waits for the answer. A crowd of threads that went on meanwhile would leave the keeper and the
// workers next to no CPU time, and those who had left first would stand still.
bool FiberThread::get_fiber() noexcept {
  if (application_ == Application::none) {
    application_ = Application::pending;
    ++shares_;
    os::system_call(SYS_prctl, PR_GET_NAME, tally.name.data());
    keeper::apply(*this);
    os::system_call_unless(caller_.deferral.is_active, SYS_futex, &application_,
                           os::futex_wait_private, Application::pending,
                           os::Timeout{longest_application}.get());
  }
  return passage_.is_hosted();
}

bool FiberThread::leave(const Call& call) noexcept {
  caller_.guest = this;  // signals are deferred here from now on, not in the Caller
  if (caller_.deferral.is_active) {
    caller_.guest = nullptr;
    return false;
  }
  summons_ = summons_of(tally.thread);
  shown_ = &call.frame;
  const Transfer from = pass_to(
      contexts::make_fcontext(room(mapping_bytes), sleepers_stack_bytes, begin_to_sleep), this);
  carriers_base_ = from.fctx;
  return caller_.guest != nullptr;
}

void FiberThread::begin_to_sleep(Transfer from) noexcept {
  auto& self = *static_cast<FiberThread*>(from.data);
  self.context_ = from.fctx;
  if (self.passage_.leave()) hearth_call_beneath(&self, sleep, &self.shown_);
  self.come_back();
}

// It uses no thread-local and calls nothing in libc that does, since a worker may be using them.
void FiberThread::sleep(void* self) noexcept {
  FiberThread& fiber_thread = *static_cast<FiberThread*>(self);
  const auto sleep_unless = [&](const std::atomic<bool>& give_up, Duration limit) {
    os::system_call_unless(give_up, SYS_futex, fiber_thread.passage_.word(), os::futex_wait_private,
                           Passage::Place::away, os::Timeout{limit}.get());
  };
  fiber_thread.ring();
  while (fiber_thread.passage_.is_away() && !fiber_thread.deferral_.is_active)
    sleep_unless(fiber_thread.deferral_.is_active, Duration::max());
  if (!fiber_thread.passage_.is_away()) return;
  fiber_thread.passage_.recall();
  fiber_thread.ring();
  while (fiber_thread.passage_.is_away()) {
    if (const pid_t worker = fiber_thread.worker_thread_; worker != 0) poke(worker);
    sleep_unless(os::never_give_up, poke_again_after);
  }
}

// After a signal on a worker, it returns from the handler that ran there, with its own mask and its
// own alternate stack. Whatever is pending is then handled at the interrupted instruction.
void FiberThread::come_back() noexcept {
  ucontext_t* interrupted = std::exchange(interrupted_, nullptr);
  const std::uint64_t mask = interrupted != nullptr ? set_mask(UINT64_MAX) : 0;
  caller_.guest = nullptr;
  if (interrupted != nullptr) tallies::note(cause_, 0);
  caller_.deferral.take_over(deferral_);
  if (interrupted == nullptr) {
    contexts::jump_fcontext(context_, nullptr);
    __builtin_unreachable();
  }

  const bool was_deferred = caller_.deferral.is_active.exchange(false);
  set_mask_in(*interrupted, was_deferred ? caller_.deferral.mask : mask);
  os::system_call(SYS_sigaltstack, nullptr, &interrupted->uc_stack);
  if (trap_.si_signo != 0) send_to_self(std::exchange(trap_, {}));
  hearth_resume_context(*interrupted);
}

// A fiber that this finds parked cannot end before it has been resumed.
void FiberThread::ring() noexcept {
  Fiber* parked = nullptr;
  {
    const std::lock_guard lock{bell_lock_};
    if (bell_ != nullptr && bell_->word.cancel()) parked = bell_;
  }
  if (parked != nullptr) parked->scheduler->place_from_outside(*parked);
}

void FiberThread::depart() noexcept {
  has_departed_ = true;
  ring();
  release();
}

// --- Its fiber ---

void FiberThread::answer(Application state) noexcept {
  if (application_.exchange(state) == Application::pending)
    os::system_call(SYS_futex, &application_, os::futex_wake_private, 1);
}

void FiberThread::run_as_fiber() noexcept {
  Fiber& fiber = *Worker::current()->running();
  const auto hang_bell = [this](Fiber* bell) {
    const std::lock_guard lock{bell_lock_};
    bell_ = bell;
  };
  carrier_ = &fiber;
  fiber.stack->serves_thread = true;
  hang_bell(&fiber);
  passage_.open();
  answer(Application::granted);
  for (;;) {
    fiber.word.forgive();
    if (passage_.is_away()) {
      host();
    } else if (!has_departed_ && keeper::is_host(*fiber.scheduler)) {
      Waiter idle;
      static_cast<void>(block(Awaiting::kernel_thread, idle, Interrupt::cancel));
    } else if (passage_.resign()) {
      break;
    }
  }
  hang_bell(nullptr);
  fiber.stack->serves_thread = false;
}

void FiberThread::host() noexcept {
  running_since_ = current_time();
  put_on();
  context_ = pass_to(context_, nullptr).fctx;
  keeper::crowding().note_return();
  add_time(current_time());
  tally.returns.set(tally.returns.get() + 1);
  passage_.send_back();
  os::system_call(SYS_futex, passage_.word(), os::futex_wake_private, 1);
}

void FiberThread::add_time(Instant until) noexcept {
  if (until > running_since_)
    tally.time_on_workers.set(tally.time_on_workers.get() + (until - running_since_));
}

void FiberThread::put_on() noexcept {
  const Worker& worker = *Worker::current();
  const pid_t thread =
      worker.scheduler().resources(worker.core.id).thread_id.load(std::memory_order_relaxed);
  watch_ = &keeper::watch_worker(worker.core.id, thread);
  worker_thread_.store(thread, std::memory_order_relaxed);
  workers_pointer_ = thread_pointer();
  load_thread_pointer(own_pointer_);
}

void FiberThread::take_off() noexcept {
  load_thread_pointer(workers_pointer_);
  worker_thread_.store(0, std::memory_order_relaxed);
  watch_->vacate();
}

std::optional<Cause> FiberThread::cause_to_return() const noexcept {
  if (passage_.is_recalled() || summons_of(tally.thread) != summons_) return Cause::signal;
  if (!keeper::is_host(*carrier_->scheduler)) return Cause::no_runtime;
  return std::nullopt;
}

std::optional<Cause> FiberThread::consult_record(const Call& call, bool has_switched) noexcept {
  if (record_ == nullptr) return std::nullopt;
  const auto& worker = Worker::current()->core;
  if (worker.contention().is_crowded_out(worker.now())) {
    keeper::note_crowding(worker.id, worker.shared.topology.workers(),
                          worker.shared.surplus_workers(), worker.now());
  }
  if (keeper::crowding().keeps_threads_back(worker.now())) return Cause::crowded_out;
  // Input that arrives while a send waits to go with others has been waited for all the same.
  const bool is_send = is_write(call);
  const bool has_waited = call.is_under_way || (!is_send && send_has_switched_);
  send_has_switched_ = is_send && (has_switched || send_has_switched_);
  return record_->note_call(has_waited) ? std::nullopt : std::optional{Cause::few_waits};
}

void* FiberThread::serve_call(void* self) noexcept {
  FiberThread& fiber_thread = *static_cast<FiberThread*>(self);
  Call& call = *fiber_thread.call_;
  Fiber& fiber = *fiber_thread.carrier_;
  const Instant stopped_before = fiber.stopped_at;
  call.absence = {stopped_before};
  std::optional<Cause> cause = fiber_thread.cause_to_return();
  if (fiber_thread.watch_->take_overdue()) cause = Cause::long_run;
  while (!cause && call.verdict != Verdict::done) {
    call.verdict =
        call.number() == SYS_gettid ? call.finish(fiber_thread.tally.thread) : serve(call);
    call.absence.note(fiber.stopped_at, Worker::current()->core.now());
    if (call.verdict == Verdict::interrupted) fiber.word.forgive();
    cause = call.verdict == Verdict::kernel ? Cause::call : fiber_thread.cause_to_return();
  }
  if (call.is_under_way)
    fiber_thread.tally.waits_on_workers.set(fiber_thread.tally.waits_on_workers.get() + 1);
  const bool has_switched = fiber.stopped_at != stopped_before;
  if (has_switched) {
    const Instant now = Worker::current()->core.now();
    fiber_thread.add_time(now - call.absence.length);
    fiber_thread.running_since_ = now;
  }
  if (const std::optional<Cause> its_own = fiber_thread.consult_record(call, has_switched); !cause)
    cause = its_own;
  if (!cause) return self;
  fiber_thread.cause_ = *cause;
  return nullptr;
}

void FiberThread::carry(Call& call) noexcept {
  constexpr std::uintptr_t red_zone = 128;
  shown_ = &call.frame;
  call_ = &call;
  take_off();
  const std::uintptr_t top = (reinterpret_cast<std::uintptr_t>(carriers_base_) - red_zone) & ~15UL;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (hearth_call(this, serve_call, reinterpret_cast<void*>(top)) != nullptr) {
    shown_ = &no_frame;
    return put_on();
  }
  pass_to(carriers_base_, nullptr);
  tallies::note(cause_, call.number());
  if (call.verdict != Verdict::done) finish_on_kernel_thread(call);
}

// --- Signals ---

void FiberThread::on_signal(Signal& signal) {
  if (os::system_call(SYS_gettid) == tally.thread) {
    if (!signal.is_poke()) signal.defer(deferral_);
  } else if (!signal.is_poke() && !signal.is_fault()) {
    signal.deliver_as(workers_pointer_, own_pointer_);  // it is the worker's
  } else {
    if (caller_.depth == 0) take_back(signal);
    if (signal.is_fault()) signal.deliver_as(workers_pointer_, own_pointer_);
  }
}

// In a handler on the worker, from which this returns only if it fails.
void FiberThread::take_back(Signal& signal) noexcept {
  interrupted_ = copy_context(signal.context(), {room(context_at), context_bytes});
  if (interrupted_ == nullptr) return;
  if (signal.is_fault() && !signal.recurs()) trap_ = signal.info();
  const std::uint64_t workers_mask = mask_in(signal.context());
  take_off();
  cause_ = watch_->take_overdue() ? Cause::long_run : Cause::signal;
  set_mask(workers_mask);
  contexts::jump_fcontext(carriers_base_, nullptr);
}

}  // namespace hearth::detail
