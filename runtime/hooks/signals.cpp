#include "hooks/signals.hpp"

#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

namespace hearth::detail {
namespace {

// glibc keeps this one for setuid(). So no program blocks it, it has a handler before there is a
// second thread, and debuggers pass it in silence. glibc's own come from tgkill(), not from a
// queue.
constexpr int poke_signal = 33;
constexpr std::uint64_t poke_bit = std::uint64_t{1} << (poke_signal - 1);
constexpr int first_queued_signal = 34;

using Handler = void (*)(int, siginfo_t*, void*);

struct KernelAction {
  Handler handler;
  unsigned long flags;
  void (*restorer)();
  std::uint64_t mask;
};

// What the program asked for, of each signal that hearth's handler takes.
struct Wish {
  std::atomic<Handler> handler{nullptr};
  std::atomic<unsigned long> flags{0};
  std::atomic<bool> blocks_poke{false};
};

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): actions are the process's
constinit SpinLock wishes_lock;
constinit std::array<Wish, NSIG> wishes;
constinit std::add_pointer_t<void() noexcept> last_words = nullptr;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

Wish& wish_for(int number) noexcept { return wishes[static_cast<unsigned>(number)]; }

// Not noexcept, since a cancellation unwinds through it.
void handle_any(int /*number*/, siginfo_t* info, void* context) {
  Caller& self = this_caller();
  Signal signal{*info, *static_cast<ucontext_t*>(context)};
  set_program_counter(signal.context(), os::recheck_point(program_counter(signal.context())));
  if (Guest* guest = self.guest) return guest->on_signal(signal);
  if (signal.is_poke()) return;
  if (self.depth != 0 && !signal.is_fault()) return signal.defer(self.deferral);
  signal.deliver();
}

bool is_wrapped(int number, Handler handler) noexcept {
  const auto value = reinterpret_cast<std::uintptr_t>(handler);
  if (value == reinterpret_cast<std::uintptr_t>(SIG_DFL))
    return last_words != nullptr && (number == SIGINT || number == SIGTERM);
  return value != reinterpret_cast<std::uintptr_t>(SIG_IGN) && handler != handle_any;
}

// A signal that is deferred comes twice, so the kernel must not reset its handler. And a poke must
// not take hearth's own handler for a thread's code.
long exchange_action(int number, const KernelAction* wanted, KernelAction& before) noexcept {
  constexpr unsigned long own_flags = SA_SIGINFO | SA_RESETHAND;
  const QuietLock lock{wishes_lock};
  Wish& wish = wish_for(number);
  const Handler earlier_handler = wish.handler;
  const unsigned long earlier_flags = wish.flags;
  const bool blocked_poke = wish.blocks_poke;
  KernelAction given{};
  if (wanted != nullptr) given = *wanted;
  if (wanted != nullptr && is_wrapped(number, given.handler)) {
    wish.handler = std::exchange(given.handler, handle_any);
    wish.flags = std::exchange(given.flags, (given.flags & ~own_flags) | SA_SIGINFO);
    wish.blocks_poke = (std::exchange(given.mask, given.mask | poke_bit) & poke_bit) != 0;
  }
  const long result = os::system_call(
      SYS_rt_sigaction, number, wanted != nullptr ? &given : nullptr, &before, sizeof given.mask);
  if (result == 0 && before.handler == handle_any) {
    before.handler = earlier_handler;
    before.flags = (before.flags & ~own_flags) | (earlier_flags & own_flags);
    if (!blocked_poke) before.mask &= ~poke_bit;
  }
  return result;
}

void reset_action(int number) noexcept {
  KernelAction action{};
  exchange_action(number, nullptr, action);
  action.handler = nullptr;
  exchange_action(number, &action, action);
}

void end_process_by(const siginfo_t& info) noexcept {
  last_words();
  const KernelAction usual{};
  os::system_call(SYS_rt_sigaction, info.si_signo, &usual, nullptr, sizeof usual.mask);
  send_to_self(info);
}

// These members overlie what tells one timer's or descriptor's signal from another's too.
bool are_same(const siginfo_t& one, const siginfo_t& other) noexcept {
  return one.si_code == other.si_code && one.si_pid == other.si_pid && one.si_uid == other.si_uid &&
         one.si_ptr == other.si_ptr;
}

void restore_order(siginfo_t& info, Deferral& deferral) noexcept {
  if (deferral.requeued.si_signo != info.si_signo) return;
  if (are_same(info, deferral.requeued)) deferral.requeued.si_signo = 0;
  std::swap(info, deferral.oldest);
}

}  // namespace

bool Signal::is_poke() const noexcept {
  return info_.si_signo == poke_signal && info_.si_code == SI_QUEUE;
}

bool Signal::recurs() const noexcept {
  const int number = info_.si_signo;
  return info_.si_code > 0 &&
         (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE);
}

bool Signal::is_fault() const noexcept {
  return recurs() || (info_.si_code > 0 && (info_.si_signo == SIGTRAP || info_.si_signo == SIGSYS));
}

// The handler may leave by a jump, and setuid() needs the signal that hearth's own has blocked.
void Signal::deliver() {
  if (info_.si_signo != poke_signal && !wish_for(info_.si_signo).blocks_poke &&
      (mask_in(context_) & poke_bit) == 0) {
    os::system_call(SYS_rt_sigprocmask, SIG_UNBLOCK, &poke_bit, nullptr, sizeof poke_bit);
  }
  run_handler();
}

// As the kernel does, it passes three arguments whichever the handler takes.
[[gnu::noinline]] __attribute__((no_sanitize("undefined"))) void Signal::run_handler() {
  Caller& self = this_caller();
  const int number = info_.si_signo;
  const Handler handler = wish_for(number).handler;
  if (handler == nullptr) return end_process_by(info_);
  if ((wish_for(number).flags & SA_RESETHAND) != 0) reset_action(number);
  restore_order(info_, self.deferral);

  const Caller::Clone clone = self.clone;  // which may be yet to come
  const bool was_on_kernel_thread = self.guest == nullptr;
  const Disguise worn = disguise(context_);
  handler(number, &info_, &context_);
  undo_disguise(context_, worn);
  // The handler may have waited, and so be on a worker. A call that is never served brings it back.
  if (was_on_kernel_thread && self.guest != nullptr) ::sigaltstack(nullptr, nullptr);
  if (clone != Caller::Clone::none) self.clone = clone;
}

void Signal::deliver_as(ThreadPointer other, ThreadPointer present) {
  load_thread_pointer(other);
  run_handler();
  load_thread_pointer(present);
}

// Other signals may have been set up to be handled after this one, and find it deferred already.
void Signal::defer(Deferral& deferral) noexcept {
  set_mask(UINT64_MAX);
  const bool restarts = (wish_for(info_.si_signo).flags & SA_RESTART) != 0;
  if (!deferral.is_active || mask_in(context_) != UINT64_MAX) {
    deferral.mask = mask_in(context_);
    deferral.restarts = restarts;
  }
  set_mask_in(context_, UINT64_MAX);
  if (info_.si_signo >= first_queued_signal && deferral.requeued.si_signo == 0)
    deferral.requeued = deferral.oldest = info_;
  send_to_self(info_);
  deferral.is_active = true;
}

void Deferral::take_over(Deferral& other) noexcept {
  if (!other.is_active.exchange(false)) return;
  restarts = other.restarts;
  mask = other.mask;
  if (requeued.si_signo == 0) requeued = oldest = other.requeued;
  other.requeued.si_signo = 0;
  is_active = true;
}

void Deferral::end() noexcept {
  is_active = false;
  set_mask(mask);
}

void poke(pid_t thread) noexcept {
  siginfo_t info{};
  info.si_signo = poke_signal;
  info.si_code = SI_QUEUE;
  os::system_call(SYS_rt_tgsigqueueinfo, os::system_call(SYS_getpid), thread, poke_signal, &info);
}

void send_to_self(const siginfo_t& info) noexcept {
  os::system_call(SYS_rt_tgsigqueueinfo, os::system_call(SYS_getpid), os::system_call(SYS_gettid),
                  info.si_signo, &info);
}

std::uint64_t mask_in(const ucontext_t& context) noexcept {
  std::uint64_t mask = 0;
  std::memcpy(&mask, &context.uc_sigmask, sizeof mask);
  return mask;
}

void set_mask_in(ucontext_t& context, std::uint64_t mask) noexcept {
  std::memcpy(&context.uc_sigmask, &mask, sizeof mask);
}

std::uint64_t current_mask() noexcept {
  std::uint64_t mask = 0;
  os::system_call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, sizeof mask);
  return mask;
}

std::uint64_t set_mask(std::uint64_t mask) noexcept {
  std::uint64_t before = 0;
  os::system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
  return before;
}

Verdict change_action(Call& call) noexcept {
  const auto number = call.argument<int>(0);
  const auto* wanted = call.argument<const KernelAction*>(1);
  auto* earlier = call.argument<KernelAction*>(2);
  if (number < 1 || number >= NSIG || call.argument<std::size_t>(3) != sizeof(std::uint64_t) ||
      (wanted != nullptr && !call.can_read(wanted)) ||
      (earlier != nullptr && !call.can_read(earlier))) {
    return Verdict::kernel;
  }
  KernelAction before{};
  const long result = exchange_action(number, wanted, before);
  if (result == 0 && earlier != nullptr) *earlier = before;
  return call.finish(result);
}

void wrap_handlers() noexcept {
  for (int number = 1; number < NSIG; ++number) {
    KernelAction action{};
    if (exchange_action(number, nullptr, action) == 0 && action.handler != nullptr &&
        is_wrapped(number, action.handler)) {
      exchange_action(number, &action, action);
    }
  }
}

// libc fills in what a handler needs to return, whatever the action.
void set_last_words(void (*say)() noexcept) noexcept {
  last_words = say;
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_DFL) ::sigaction(number, &action, nullptr);
  }
}

void unlock_actions_in_child() noexcept { wishes_lock.unlock(); }

}  // namespace hearth::detail
