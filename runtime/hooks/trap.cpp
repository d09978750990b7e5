#include "hooks/trap.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <sys/single_threaded.h>

#include <hearth/detail/lasting.hpp>

#include "api/offspring.hpp"
#include "hooks/futexes.hpp"
#include "hooks/obstacles.hpp"
#include "hooks/serve.hpp"
#include "hooks/shared_pages.hpp"
#include "hooks/signals.hpp"
#include "os/own_thread.hpp"

namespace hearth::detail {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a call brings no context
[[gnu::used, gnu::tls_model("initial-exec")]] constinit thread_local Caller hearth_caller;

namespace {

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): likewise
constinit std::atomic<CallHandler*> the_call_handler{nullptr};
constinit long own_process = 0;
constinit const std::ptrdiff_t* rseq_offset = nullptr;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

// A child that shares its parent's memory must leave hearth's tables alone, until it calls exec().
// One that has a copy has no workers, no waiters, and perhaps some locks that nobody will release.
[[gnu::cold]] bool shares_parents_memory(Caller& self) noexcept {
  const long process = os::system_call(SYS_getpid);
  using Clone = Caller::Clone;
  if (process == own_process) {
    if (self.clone != Clone::runs_beside) self.clone = Clone::none;
    return false;
  }
  if (self.clone == Clone::borrows_memory) {
    self.clone = Clone::has_borrowed;
    if (Guest* guest = self.guest) guest->note_fork();
  }
  if (self.clone != Clone::copies_memory) return true;
  self.clone = Clone::none;
  own_process = process;
  if (Guest* guest = self.guest.exchange(nullptr)) guest->note_fork();
  forget_futexes_in_child();
  forget_files_in_child();
  unlock_actions_in_child();
  if (CallHandler* handler = the_call_handler) handler->start_afresh_in_child();
  return false;
}

// As the kernel does, for a call that a handler has interrupted.
std::uintptr_t end_for_signal(Call& call, const Deferral& deferral) noexcept {
  if (call.transferred == 0 && (!call.is_under_way || (call.is_restartable && deferral.restarts)))
    return reinterpret_cast<std::uintptr_t>(&hearth_entry);
  call.frame.result() = call.transferred != 0 ? static_cast<long>(call.transferred) : -EINTR;
  return call.frame.site->past_kernel;
}

std::optional<std::string> patch_process() {
  if (std::optional<std::string> obstacle = find_obstacle()) return obstacle;
  if (__libc_single_threaded == 0) return "a thread had been started before hearth was loaded";
  own_process = os::system_call(SYS_getpid);
  rseq_offset = static_cast<const std::ptrdiff_t*>(::dlsym(RTLD_DEFAULT, "__rseq_offset"));
  find_main_arena();
  look_for_signalfd();
  shared_pages::find_existing();
  const std::array spared{os::system_call_code(),
                          std::span{reinterpret_cast<const std::byte*>(&hearth_entry),
                                    reinterpret_cast<const std::byte*>(&hearth_own_code_end)}};
  const std::uint64_t mask = set_mask(UINT64_MAX);
  std::optional<std::string> refusal = patch_system_calls(hearth_entry, spared);
  if (!refusal) wrap_handlers();
  set_mask(mask);
  return refusal;
}

}  // namespace

[[gnu::noinline]] Caller& this_caller() noexcept {
  asm volatile("");
  return hearth_caller;
}

// A call that hearth makes itself, while it has one of the program's in hand, is made in place.
void hearth_trap(Frame& frame) noexcept {
  Caller& self = hearth_caller;
  frame.resume = frame.site->to_kernel;
  if (self.clone != Caller::Clone::none && shares_parents_memory(self)) return;
  if (runs_anywhere(frame)) return;

  Call call{frame};
  if (self.depth != 1) {
    call.verdict = oversee(call, os::never_give_up);
  } else if (Guest* guest = self.guest.load(std::memory_order_relaxed)) {
    guest->carry(call);
  } else if (CallHandler* handler = the_call_handler.load(std::memory_order_acquire)) {
    handler->on_call(call);
  } else {
    call.verdict = oversee(call, self.deferral.is_active);
  }

  if (call.verdict == Verdict::done) {
    frame.result() = call.result;
    frame.resume = frame.site->past_kernel;
  } else if (call.verdict == Verdict::interrupted) {
    frame.resume = end_for_signal(call, self.deferral);
  }
}

CallHandler* current_call_handler() noexcept { return the_call_handler; }

void set_call_handler(CallHandler& handler) noexcept { the_call_handler = &handler; }

const std::optional<std::string>& catch_system_calls() {
  static const std::optional<std::string>& refusal = lasting<std::optional<std::string>>() =
      patch_process();
  return refusal;
}

void before_new_thread() noexcept {
  const int error = errno;
  static_cast<void>(catch_system_calls());
  if (&hearth_threads_prepare != nullptr && !os::is_own_thread) hearth_threads_prepare();
  errno = error;
}

const void* libcs_rseq_area() noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* base = reinterpret_cast<const std::byte*>(thread_pointer());
  return rseq_offset != nullptr ? base + *rseq_offset : nullptr;
}

bool give_up_rseq() noexcept {
  constexpr int unregister = 1;
  constexpr unsigned size = 32;
#ifdef __aarch64__
  constexpr unsigned signature = 0xd428bc00;
#else
  constexpr unsigned signature = 0x53053053;
#endif
  if (os::system_call(SYS_rseq, libcs_rseq_area(), size, unregister, signature) == 0) return true;
  // The kernel takes one area from each thread, so a trial shows whether it has another.
  alignas(size) std::array<std::byte, size> trial{};
  const long result = os::system_call(SYS_rseq, trial.data(), size, 0, signature);
  if (result == 0) os::system_call(SYS_rseq, trial.data(), size, unregister, signature);
  return result != -EINVAL && result != -EBUSY;
}

}  // namespace hearth::detail
