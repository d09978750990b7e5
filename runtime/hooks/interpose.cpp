// The definitions that take the place of libc's, for the program and every library in it.
#include "hooks/calls.hpp"
#include "hooks/cooperation.hpp"
#include "hooks/lot.hpp"

namespace hearth::detail {
namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): the hooks' one test
[[gnu::tls_model("initial-exec")]] constinit thread_local unsigned cooperating = 0;

// Apart from the hook, so that it needs no frame.
template <auto Hooked, auto Plain, Cooperation::Guests guests, class... Arguments>
[[gnu::noinline]] auto dispatch(Arguments... arguments) noexcept(noexcept(Plain(arguments...))) {
  const Cooperation::Call call{guests};
  return call.self() != nullptr ? Hooked(*call.self(), arguments...) : Plain(arguments...);
}

}  // namespace

// This reference is also what brings this file out of a static library.
void count_cooperating(int change) noexcept { cooperating += static_cast<unsigned>(change); }

}  // namespace hearth::detail

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-*)
// clang-format off

#define HEARTH_HOOK(guests, Result, name, parameters, arguments, specification) \
  extern "C" Result name parameters specification { \
    namespace hd = hearth::detail; \
    if (hd::cooperating == 0) [[likely]] return hd::original::name arguments; \
    return hd::dispatch<hd::hooked::name, hd::original::name, hd::Cooperation::Guests::guests> arguments; \
  }
#define HEARTH_HOOK_WAIT(...) HEARTH_HOOK(refused, __VA_ARGS__)
#define HEARTH_HOOK_LOCK(...) HEARTH_HOOK(admitted, __VA_ARGS__)
HEARTH_WAITS(HEARTH_HOOK_WAIT)
HEARTH_LOCKS(HEARTH_HOOK_LOCK)

// A signal handler's write() must not be the call that looks its target up.
#define HEARTH_FIND(Result, name, ...) hearth::detail::original::name.find();
namespace {
[[gnu::constructor]] void find_originals() { HEARTH_WAITS(HEARTH_FIND) }
}

// clang-format on

// A thread may be waiting too. To wake one of each is allowed, as a spurious wakeup. The
// fibers come last, since one may destroy the condition.
extern "C" int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  const int outcome = hearth::detail::original::pthread_cond_signal(condition);
  hearth::detail::Lot::of(condition).release(condition, 1);
  return outcome;
}

extern "C" int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  const int outcome = hearth::detail::original::pthread_cond_broadcast(condition);
  hearth::detail::Lot::of(condition).release(condition, SIZE_MAX);
  return outcome;
}

// What code built with _FORTIFY_SOURCE calls. libc's own would go on to its own read() and poll().
extern "C" {
[[noreturn]] void __chk_fail();

int __poll_chk(pollfd* entries, nfds_t count, int timeout, size_t room) {
  if (count > room / sizeof *entries) __chk_fail();
  return poll(entries, count, timeout);
}

int __ppoll_chk(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask,
                size_t room) {
  if (count > room / sizeof *entries) __chk_fail();
  return ppoll(entries, count, timeout, mask);
}

ssize_t __read_chk(int fd, void* buffer, size_t size, size_t room) {
  if (size > room) __chk_fail();
  return read(fd, buffer, size);
}

ssize_t __recv_chk(int fd, void* buffer, size_t size, size_t room, int flags) {
  if (size > room) __chk_fail();
  return recv(fd, buffer, size, flags);
}

ssize_t __recvfrom_chk(int fd, void* buffer, size_t size, size_t room, int flags, sockaddr* from,
                       socklen_t* from_size) {
  if (size > room) __chk_fail();
  return recvfrom(fd, buffer, size, flags, from, from_size);
}
}

// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-*)
