#include "hooks/serve.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "hooks/futexes.hpp"
#include "hooks/shared_pages.hpp"
#include "hooks/signals.hpp"
#include "io/slow_close.hpp"
#include "os/clock.hpp"
#include "os/own_descriptors.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

enum class CallKind : std::uint8_t {
  other,
  read,
  write,
  poll,
  select,
  epoll,
  sleep,
  futex,
  yield,
  anywhere,
  random,
  mapping,
  socket_option,
  descriptor_flag,
  connection,
  bulk_transfer,
  close,
  close_range,
  duplicate,
  signal_action,
  signalfd,
  clone,
};

constexpr CallKind kind_of(long number) noexcept {
  switch (number) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
      return CallKind::read;
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
      return CallKind::write;
    case SYS_ppoll:
      return CallKind::poll;
    case SYS_pselect6:
      return CallKind::select;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
      return CallKind::epoll;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return CallKind::sleep;
    case SYS_futex:
      return CallKind::futex;
    case SYS_sched_yield:
      return CallKind::yield;
    case SYS_mmap:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_brk:
    case SYS_shmdt:
    case SYS_shmat:
      return CallKind::mapping;
    case SYS_madvise:
    case SYS_membarrier:
    case SYS_getcpu:
    case SYS_gettimeofday:
    case SYS_getpid:
    case SYS_getppid:
    case SYS_uname:
    case SYS_sysinfo:
    case SYS_socket:
    case SYS_socketpair:
    case SYS_getsockname:
    case SYS_getpeername:
    case SYS_getsockopt:
    case SYS_shutdown:
    case SYS_epoll_ctl:
    case SYS_timerfd_settime:
      return CallKind::anywhere;
    case SYS_getrandom:
      return CallKind::random;
    case SYS_setsockopt:
      return CallKind::socket_option;
    case SYS_fcntl:
    case SYS_ioctl:
      return CallKind::descriptor_flag;
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
      return CallKind::connection;
    case SYS_sendmmsg:
    case SYS_recvmmsg:
    case SYS_sendfile:
      return CallKind::bulk_transfer;
    case SYS_close:
      return CallKind::close;
    case SYS_close_range:
      return CallKind::close_range;
    case SYS_dup3:
      return CallKind::duplicate;
    case SYS_rt_sigaction:
      return CallKind::signal_action;
    case SYS_signalfd4:
      return CallKind::signalfd;
    case SYS_clone:
    case SYS_clone3:
      return CallKind::clone;
#ifdef SYS_poll  // and the other calls that newer architectures do without
    case SYS_poll:
      return CallKind::poll;
    case SYS_epoll_wait:
      return CallKind::epoll;
    case SYS_dup2:
      return CallKind::duplicate;
    case SYS_fork:
    case SYS_vfork:
      return CallKind::clone;
#endif
    default:
      return CallKind::other;
  }
}

FileKind file_kind_of(const Call& call) noexcept { return traits_of(call.argument<int>(0)).kind; }

bool is_on_socket_or_pipe(const Call& call) noexcept {
  const FileKind kind = file_kind_of(call);
  return kind == FileKind::socket || kind == FileKind::pipe;
}

bool is_about_flags(const Call& call) noexcept {
  const auto request = call.argument<unsigned>(1);
  if (call.number() == SYS_ioctl)
    return (request == FIONBIO || request == FIONREAD) && is_on_socket_or_pipe(call);
  return request == F_GETFD || request == F_SETFD || request == F_GETFL || request == F_SETFL;
}

bool closes_at_once(const Call& call) noexcept {
  const FileKind kind = file_kind_of(call);
  return kind == FileKind::socket ? !lingers(call.argument<int>(0)) : kind != FileKind::other;
}

Verdict close_number(Call& call) noexcept {
  const auto fd = call.argument<int>(0);
  return call.finish(os::own_descriptors::contains(fd) ? -EBADF : replace_number(fd, call));
}

Verdict close_range(Call& call) noexcept {
  const auto first = call.argument<unsigned>(0);
  const auto last = call.argument<unsigned>(1);
  if (first > last || call.argument<unsigned>(2) != 0) return Verdict::kernel;
  return call.finish(close_numbers(first, last));
}

Verdict set_socket_option(Call& call) noexcept {
  const long result = call.make();
  note_socket_option(call.argument<int>(1), call.argument<int>(2));
  return call.finish(result);
}

Verdict change_mappings(Call& call) noexcept {
  const long result = shared_pages::are_mapped_by(call) ? shared_pages::map(call) : call.make();
  forget_readable_pages();
  return call.finish(result);
}

// What it waits for may be a kernel thread, which wants this CPU.
Verdict yield(Call& call) noexcept {
  Worker& worker = *Worker::current();
  if (worker.core.remote.waiting() == 0) os::system_call(SYS_sched_yield);
  worker.yield();
  call.is_under_way = true;
  return call.finish(0);
}

void note_clone(const Call& call) noexcept {
  std::uint64_t flags = call.number() == SYS_clone ? call.argument<std::uint64_t>(0) : 0;
  if (const auto* first = call.argument<const std::uint64_t*>(0);
      call.number() == SYS_clone3 && call.can_read(first)) {
    flags = *first;
  }
#ifdef SYS_vfork
  if (call.number() == SYS_vfork) flags = CLONE_VM | CLONE_VFORK;
#endif
  if ((flags & CLONE_THREAD) != 0) return;
  using Clone = Caller::Clone;
  Clone& clone = this_caller().clone;
  if (clone == Clone::runs_beside && (flags & CLONE_VM) != 0) return;
  if ((flags & CLONE_VM) == 0) {
    clone = Clone::copies_memory;
  } else {
    clone = (flags & CLONE_VFORK) != 0 ? Clone::borrows_memory : Clone::runs_beside;
  }
}

[[gnu::always_inline]] inline Verdict serve_wait(Call& call, CallKind kind) noexcept {
  switch (kind) {
    case CallKind::read:
    case CallKind::write:
      return serve_transfer(call);
    case CallKind::poll:
      return serve_poll(call);
    case CallKind::select:
      return serve_select(call);
    case CallKind::epoll:
      return serve_epoll(call);
    case CallKind::sleep:
      return serve_sleep(call);
    case CallKind::futex:
      return serve_futex(call);
    default:
      return Verdict::kernel;
  }
}

}  // namespace

// Never inlined, since its caller has just changed the thread pointer. Nor is the next.
[[gnu::noinline]] Verdict serve(Call& call) noexcept {
  const auto in_place_if = [&](bool may) {
    return may ? call.finish(call.make()) : Verdict::kernel;
  };
  switch (const CallKind kind = kind_of(call.number())) {
    case CallKind::random:  // hearth's own signals to a worker could cut a longer one short
      return in_place_if(call.argument<std::size_t>(1) <= 256);
    case CallKind::mapping:
      return change_mappings(call);
    case CallKind::descriptor_flag:
      return in_place_if(is_about_flags(call));
    case CallKind::connection:
      return in_place_if(!is_blocking(call.argument<int>(0)));
    case CallKind::socket_option:
      return set_socket_option(call);
    case CallKind::close:
      return closes_at_once(call) ? close_number(call) : Verdict::kernel;
    case CallKind::yield:
      return yield(call);
    case CallKind::read:
    case CallKind::write:
    case CallKind::poll:
    case CallKind::select:
    case CallKind::epoll: {
      const Verdict verdict = serve_wait(call, kind);
      if (verdict == Verdict::done) {
        const bool is_answer = is_write(call) && Worker::current()->running()->sending.end_output();
        if (!call.is_under_way && !is_answer) give_way();
      }
      return verdict;
    }
    default:
      return serve_wait(call, kind);
  }
}

[[gnu::noinline]] Verdict oversee(Call& call, const std::atomic<bool>& give_up) noexcept {
  const CallKind kind = kind_of(call.number());
  call.give_up = &give_up;
  if (call.is_under_way || kind == CallKind::futex) return serve_wait(call, kind);
  switch (kind) {
    case CallKind::socket_option:
      return set_socket_option(call);
    case CallKind::close:
      return close_number(call);
    case CallKind::mapping:
      return change_mappings(call);
    case CallKind::close_range:
      return close_range(call);
    case CallKind::duplicate:
      return call.finish(replace_number(call.argument<int>(1), call));
    case CallKind::signal_action:
      return change_action(call);
    case CallKind::signalfd:
      note_signalfd();
      return Verdict::kernel;
    case CallKind::clone:
      note_clone(call);
      return Verdict::kernel;
    default:
      return Verdict::kernel;
  }
}

bool waits_for_descriptor_or_time(const Call& call) noexcept {
  const CallKind kind = kind_of(call.number());
  if (kind == CallKind::read || kind == CallKind::write || kind == CallKind::bulk_transfer)
    return call.is_under_way || !traits_of(call.argument<int>(0)).is_storage;
  return (kind >= CallKind::poll && kind <= CallKind::sleep) || kind == CallKind::connection;
}

void stop_watching(const Call& call) noexcept {
  const CallKind kind = kind_of(call.number());
  if (kind != CallKind::read && kind != CallKind::write && kind != CallKind::epoll) return;
  const auto fd = call.argument<int>(0);
  if (Edges* edges = Edges::find(fd); edges != nullptr && edges->is_watched())
    edges->unwatch(fd, kind == CallKind::write ? Direction::write : Direction::read);
}

// Without a vDSO, each reading of the time is a call, and hearth's own code must not be suspended
// in one.
bool runs_anywhere(const Frame& frame) noexcept {
  if (frame.number != SYS_clock_gettime) return kind_of(frame.number) == CallKind::anywhere;
  return !os::may_be_threads_clock(static_cast<clockid_t>(frame.arguments[0]));
}

bool is_write(const Call& call) noexcept { return kind_of(call.number()) == CallKind::write; }

bool is_clone(const Call& call) noexcept { return kind_of(call.number()) == CallKind::clone; }

bool may_be_wait(const Call& call) noexcept {
  const CallKind kind = kind_of(call.number());
  return kind == CallKind::futex ? is_futex_sleep(call)
                                 : kind >= CallKind::read && kind <= CallKind::yield;
}

bool is_served_wait(const Call& call) noexcept {
  switch (kind_of(call.number())) {
    case CallKind::read:
      return is_on_socket_or_pipe(call) || file_kind_of(call) == FileKind::eventfd;
    case CallKind::write:
      return is_on_socket_or_pipe(call);
    case CallKind::poll:
    case CallKind::select:
      return limit_of_poll(call).value_or(Duration::zero()) != Duration::zero();
    case CallKind::epoll:
      return !may_have_signalfd() &&
             limit_of_poll(call).value_or(Duration::zero()) != Duration::zero();
    default:
      return true;
  }
}

}  // namespace hearth::detail
