#include "hooks/lender.hpp"

#include <pthread.h>

#include <hearth/deadline.hpp>
#include <hearth/future.hpp>
#include <hearth/this_fiber.hpp>
#include <thread>

#include "hooks/futexes.hpp"
#include "hooks/serve.hpp"
#include "hooks/signals.hpp"
#include "hooks/trap.hpp"
#include "os/at_load.hpp"
#include "os/cpu_set.hpp"
#include "os/thread.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

using namespace std::chrono_literals;

// A lender that nobody has borrowed for between one and two of these ends.
constexpr Duration lenders_idle_time = 5s;

// Idle lenders, the warmest first. Each worker looks on its own shelf before the others.
struct alignas(os::cache_span) Shelf {
  SpinLock lock;
  List<Lender, OwnLink> idle;
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): threads are the process's
constinit std::array<Shelf, 16> shelves;

HEARTH_AT_LOAD void clear_shelves_at_fork() noexcept {
  ::pthread_atfork(nullptr, nullptr, [] {
    for (Shelf& shelf : shelves) std::construct_at(&shelf);
  });
}

VirtualClock* callers_virtual_clock() noexcept {
  return Worker::current()->scheduler().config().virtual_clock.get();
}

// AddressSanitizer keeps the bounds of the stack with the thread. Returns those from before.
std::span<const std::byte> tell_asan_of_stack(std::span<const std::byte> stack) noexcept {
  if (!sanitizers::has_asan()) return {};
  void* fake_stack = nullptr;
  const void* low = nullptr;
  std::size_t bytes = 0;
  __sanitizer_start_switch_fiber(&fake_stack, stack.data(), stack.size());
  __sanitizer_finish_switch_fiber(fake_stack, &low, &bytes);
  return {static_cast<const std::byte*>(low), bytes};
}

// Never inlined, since the address is that of whichever identity is on.
[[gnu::noinline]] void set_errno(int error) noexcept { errno = error; }

}  // namespace

Lender::Lender(unsigned shelf) noexcept
    : current_worker_{Worker::pointer_of_this_thread()}, shelf_{shelf} {}

// --- The pool ---

Lender& Lender::borrow() {
  const unsigned own = index(Worker::current()->core.id) % shelves.size();
  for (unsigned step = 0; step < shelves.size(); ++step) {
    Shelf& shelf = shelves[(own + step) % shelves.size()];
    const std::lock_guard lock{shelf.lock};
    if (Lender* found = shelf.idle.front()) {
      shelf.idle.remove(*found);
      found->was_used_ = true;
      return *found;
    }
  }
  Lender* made = nullptr;
  Event is_ready;
  std::thread{[own, &made, &is_ready] {
    become_own_thread();
    os::name_this_thread("hearth-lender");
    give_up_rseq();
    Lender self{own};
    made = &self;
    self.caller_.guest = &self;
    self.as_itself([&is_ready] { is_ready.set(); });
    self.serve_borrowers();
  }}.detach();
  const Shield shield;
  const VirtualClock::Hold hold{callers_virtual_clock()};
  static_cast<void>(is_ready.wait());
  return *made;
}

void Lender::give_back() noexcept {
  if (fiber_->scheduler->is_in_forked_child()) return;
  Shelf& shelf = shelves[shelf_];
  const std::lock_guard lock{shelf.lock};
  shelf.idle.push_front(*this);
}

bool Lender::retire_if_unused() noexcept {
  Shelf& shelf = shelves[shelf_];
  const std::lock_guard lock{shelf.lock};
  if (std::exchange(was_used_, false) || !shelf.idle.contains(*this)) return false;
  shelf.idle.remove(*this);
  return true;
}

// --- Its own thread ---

// It uses no thread-local here, since a fiber may be using them all.
void Lender::serve_borrowers() noexcept {
  for (const os::Timeout idle_time{lenders_idle_time};;) {
    const long woken = os::system_call_unless(deferral_.is_active, SYS_futex, &has_request_,
                                              os::futex_wait_private, 0, idle_time.get());
    if (has_request_.exchange(0) != 0) {
      as_itself([this] {
        request_->work();
        const int error = error_;
        request_->done.set();
        error_ = error;
      });
    } else if (deferral_.is_active) {
      as_itself([] {});
    } else if (woken == -ETIMEDOUT && retire_if_unused()) {
      break;
    }
  }
  caller_.guest = nullptr;
  if (deferral_.is_active) deferral_.end();
}

// Signals that came while it slept are handled first.
void Lender::as_itself(const std::function<void()>& work) noexcept {
  const std::lock_guard lock{storage_lock_};
  const std::uint32_t depth = std::exchange(caller_.depth, 0);
  caller_.guest = nullptr;
  caller_.deferral.take_over(deferral_);
  if (caller_.deferral.is_active) caller_.deferral.end();
  work();
  mask_ = current_mask();
  caller_.guest = this;
  caller_.depth = depth;
}

// --- The fiber ---

void Lender::begin_call() noexcept {
  fiber_ = Worker::current()->running();
  refusals_ = 0;
  const int error = os::last_error();
  const Exceptions exceptions = std::exchange(Exceptions::of_this_thread(), {});
  const bool has_virtual_time = callers_virtual_clock() != nullptr;
  put_on();
  own_stack_ = tell_asan_of_stack({fiber_->stack->low, fiber_->stack->bytes});
  error_ = error;
  exceptions_ = exceptions;
  caller_.has_virtual_time = has_virtual_time;
}

void Lender::end_call() noexcept {
  const int error = error_;
  const Exceptions exceptions = std::exchange(exceptions_, {});
  caller_.depth = 0;  // a handler may have left by a jump
  tell_asan_of_stack(own_stack_);
  take_off();
  set_errno(error);
  Exceptions::of_this_thread() = exceptions;
}

void Lender::put_on() noexcept {
  storage_lock_.lock();
  Worker* worker = Worker::current();
  worker->identity = this;
  *current_worker_ = worker;
  workers_pointer_ = thread_pointer();
  load_thread_pointer(own_pointer_);
}

void Lender::take_off() noexcept {
  load_thread_pointer(workers_pointer_);
  std::exchange(*current_worker_, nullptr)->identity = nullptr;
  storage_lock_.unlock();
}

void Lender::delegate(const std::function<void()>& work) noexcept {
  if (::getpid() != process_) return work();  // in the child of a vfork(), whose first call this is
  take_off();
  ask(work, false);
  put_on();
}

// One that is past its deadline already gets a moment, which is enough unless it has to wait.
void Lender::ask(const std::function<void()>& work, bool may_be_cut_short) noexcept {
  const VirtualClock::Hold hold{callers_virtual_clock()};
  Request request{work};
  request_ = &request;
  gives_up_ = false;
  has_request_ = 1;
  os::futex_wake(&has_request_);
  fiber_->in_blocking_call = true;
  if (!may_be_cut_short || !request.done.wait()) {
    const Shield shield;
    if (may_be_cut_short && !request.done.wait_for(1ms)) {
      gives_up_ = true;
      poke(thread_);
    }
    static_cast<void>(request.done.wait());
  }
  fiber_->in_blocking_call = false;
}

// A library that tries again whatever the error is slowed down, so that it leaves the worker free.
void Lender::refuse(Call& call) noexcept {
  constexpr unsigned prompt_refusals = 16;
  static_cast<void>(note_cut_short(*fiber_, std::errc::operation_canceled));
  if (++refusals_ > prompt_refusals) {
    const Shield shield;
    static_cast<void>(sleep_for(1ms));
  }
  const long error = call.number() == SYS_futex ? -ETIMEDOUT : -ECANCELED;
  call.verdict = call.finish(call.transferred != 0 ? static_cast<long>(call.transferred) : error);
}

// A handler that the fiber calls up must run on its stack, which it may leave by a jump, and a
// debugger must find the fiber if the signal is fatal. So the worker takes it, as this call ends.
bool Lender::raise_on_worker(const Call& call) noexcept {
  const auto number = call.argument<int>(2);
  if (call.number() != SYS_tgkill || call.argument<pid_t>(1) != thread_ || number < 1 ||
      number >= NSIG)
    return false;
  if ((((mask_ | current_mask()) >> (number - 1)) & 1U) != 0) return false;
  caller_.deferral.mask = set_mask(UINT64_MAX);
  caller_.deferral.is_active = true;
  raised_ = number;
  os::system_call(SYS_tgkill, process_, os::system_call(SYS_gettid), number);
  return true;
}

void Lender::carry(Call& call) noexcept {
  if (is_clone(call)) return static_cast<void>(oversee(call, os::never_give_up));
  if (raise_on_worker(call)) {
    call.verdict = call.finish(0);
    return;
  }
  call.futex_is_interruptible = caller_.is_in_condition && is_bitset_wait(call);
  take_off();
  call.verdict = call.number() == SYS_gettid ? call.finish(thread_) : serve(call);
  if (call.verdict == Verdict::kernel) {
    const auto make = [this, &call] {
      call.verdict = oversee(call, gives_up_);
      if (call.verdict == Verdict::kernel) call.verdict = call.finish(call.make(gives_up_));
      if (call.result == -EINTR && gives_up_) call.verdict = Verdict::interrupted;
    };
    ask(make, waits_for_descriptor_or_time(call));
  }
  if (call.verdict == Verdict::interrupted) refuse(call);
  put_on();
}

// On a worker, a signal is the worker's, unless the fiber's own code has caused it. No handler may
// switch fibers.
void Lender::on_signal(Signal& signal) {
  if (signal.is_poke()) return;
  if (os::system_call(SYS_gettid) == thread_) return signal.defer(deferral_);
  if (!signal.is_fault() && signal.info().si_signo != raised_)
    return signal.deliver_as(workers_pointer_, own_pointer_);
  raised_ = 0;
  ++caller_.depth;
  signal.deliver();
  --caller_.depth;
}

// The child has the worker's mask, its one CPU and its timer slack: see api/offspring.cpp.
void Lender::note_fork() noexcept {
  set_mask(mask_);
  os::set_timer_slack(timer_slack_);
  if (const std::optional<os::CpuSet> cpus = os::CpuSet::of(thread_))
    cpus->replace_pin_of(::pthread_self());
}

}  // namespace hearth::detail
