// A new thread or process inherits its creator's affinity mask and timer slack for life, and a
// worker's are one CPU and one nanosecond. The library that starts it knows nothing of that, so the
// functions of libc that start one are defined here too. On a worker they put those settings aside
// for the length of the call. To correct the offspring afterwards would be too late for one that
// counts its CPUs first of all, and would override a mask that it was given on purpose.
//
// They are weak, so a program's own definition, or a sanitizer's, takes their place.
#include "api/offspring.hpp"

#include <alloca.h>
#include <pthread.h>
#include <spawn.h>
#include <threads.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "os/at_load.hpp"
#include "os/original.hpp"
#include "os/thread.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

struct WorkersPin {
  AllowedCpus* allowed = nullptr;
  unsigned cpu = 0;
};

// What a thread has put aside. It is kept by the caller, since after vfork() and a successful
// exec() nobody could reset a thread-local.
struct PutAside {
  bool slack = false;
  WorkersPin pin;
};

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): libc's calls bring no context
constinit thread_local WorkersPin this_threads_pin;
constinit thread_local PutAside put_aside_for_fork;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

// The sanitizer's check of the virtual call would itself make system calls.
__attribute__((no_sanitize("vptr"))) Identity* worn_identity() noexcept {
  const Worker* worker = fiber_worker();
  if (worker == nullptr || worker->scheduler().is_in_forked_child()) return nullptr;
  Identity* const worn = worker->identity;
  return worn != nullptr && worn->is_on() ? worn : nullptr;
}

// These two are never inlined, since their thread-locals are those of whichever identity is on.
[[gnu::noinline]] PutAside put_settings_aside() noexcept {
  const Worker* worker = Worker::current();
  if (worker == nullptr || worker->scheduler().is_in_forked_child() || worn_identity() != nullptr)
    return {};
  const int error = errno;
  os::set_timer_slack(worker->scheduler().resources(worker->core.id).inherited_timer_slack);
  const WorkersPin pin = this_threads_pin;
  const bool is_lifted = pin.allowed != nullptr && pin.allowed->lift_pin(pin.cpu);
  errno = error;
  return {.slack = true, .pin = is_lifted ? pin : WorkersPin{}};
}

[[gnu::noinline]] void restore_settings(const PutAside& aside) noexcept {
  if (!aside.slack) return;
  const int error = errno;
  os::make_timeouts_precise();
  if (aside.pin.allowed != nullptr) aside.pin.allowed->restore_pin(aside.pin.cpu);
  errno = error;
}

template <class Start, class... Arguments>
auto start_offspring(Start start, Arguments... arguments) noexcept(noexcept(start(arguments...))) {
  Identity* const worn = worn_identity();  // NOLINT(misc-const-correctness): it may delegate
  if (worn != nullptr && !worn->makes_calls_in_place()) {  // its own thread has no such settings
    decltype(start(arguments...)) outcome{};
    const auto work = [&] { outcome = start(arguments...); };
    worn->delegate(std::cref(work));  // after vfork() and exec(), a copy would leak
    return outcome;
  }
  const Worker* const wearer = worn != nullptr ? Worker::current() : nullptr;
  const PutAside aside = [wearer] {
    const WorkersIdentity own{wearer};
    return put_settings_aside();
  }();
  const auto outcome = start(arguments...);
  const WorkersIdentity own{wearer};
  restore_settings(aside);
  return outcome;
}

// Calls `exec` with the arguments of an execl() as an array, leaving `rest` after their null.
template <class Exec>
int exec_with_list(const char* first, std::va_list& rest, Exec exec) noexcept {
  // NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the caller has started it
  std::va_list ahead;
  va_copy(ahead, rest);
  std::size_t count = 1;
  for (const char* each = first; each != nullptr; each = va_arg(ahead, const char*)) ++count;
  va_end(ahead);
  auto** all = static_cast<char**>(alloca(count * sizeof(char*)));  // a child may not allocate
  all[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i < count; ++i) all[i] = va_arg(rest, char*);
  // NOLINTEND(clang-analyzer-valist.Uninitialized)
  return exec(all);
}

}  // namespace

void announce_thread() noexcept {
  if (&before_new_thread != nullptr) before_new_thread();
}

void keep_pin_from_offspring(AllowedCpus& allowed, unsigned cpu) noexcept {
  this_threads_pin = {&allowed, cpu};
}

}  // namespace hearth::detail

// NOLINTBEGIN(bugprone-macro-parentheses,readability-*)
// clang-format off

// X(result, name, parameters, arguments, exception specification)
#if __GLIBC_PREREQ(2, 34)
#define HEARTH_NEWER_STARTS(X) \
  X(int, execveat, (int a, const char* b, char* const* c, char* const* d, int e), (a, b, c, d, e), noexcept)
#else
#define HEARTH_NEWER_STARTS(X)
#endif

#define HEARTH_STARTS(X) \
  X(int, pthread_create, (pthread_t* a, const pthread_attr_t* b, void* (*c)(void*), void* d), (a, b, c, d), noexcept) \
  X(int, thrd_create, (thrd_t* a, thrd_start_t b, void* c), (a, b, c), ) \
  X(int, posix_spawn, (pid_t* a, const char* b, const posix_spawn_file_actions_t* c, const posix_spawnattr_t* d, char* const* e, char* const* f), (a, b, c, d, e, f), ) \
  X(int, posix_spawnp, (pid_t* a, const char* b, const posix_spawn_file_actions_t* c, const posix_spawnattr_t* d, char* const* e, char* const* f), (a, b, c, d, e, f), ) \
  X(int, system, (const char* a), (a), ) \
  X(FILE*, popen, (const char* a, const char* b), (a, b), ) \
  X(int, execv, (const char* a, char* const* b), (a, b), noexcept) \
  X(int, execve, (const char* a, char* const* b, char* const* c), (a, b, c), noexcept) \
  X(int, execvp, (const char* a, char* const* b), (a, b), noexcept) \
  X(int, execvpe, (const char* a, char* const* b, char* const* c), (a, b, c), noexcept) \
  X(int, fexecve, (int a, char* const* b, char* const* c), (a, b, c), noexcept) \
  HEARTH_NEWER_STARTS(X)

#define HEARTH_SPREAD(...) __VA_ARGS__

#define HEARTH_DEFINE_START(Result, name, parameters, arguments, specification) \
  extern "C" [[gnu::weak]] Result name parameters specification { \
    namespace hd = hearth::detail; \
    if constexpr (std::string_view{#name}.ends_with("_create")) hd::announce_thread(); \
    return hd::start_offspring(hd::Original<#name, Result parameters specification>{}, HEARTH_SPREAD arguments); \
  }
HEARTH_STARTS(HEARTH_DEFINE_START)

#define HEARTH_FIND_START(Result, name, parameters, arguments, specification) \
  Original<#name, Result parameters specification>::find();

// clang-format on

// libc's own would go on to its own execve().
extern "C" [[gnu::weak]] int execl(const char* path, const char* first, ...) noexcept {
  std::va_list rest;
  va_start(rest, first);
  const int outcome =
      hearth::detail::exec_with_list(first, rest, [&](char** all) { return execv(path, all); });
  va_end(rest);
  return outcome;
}

extern "C" [[gnu::weak]] int execlp(const char* file, const char* first, ...) noexcept {
  std::va_list rest;
  va_start(rest, first);
  const int outcome =
      hearth::detail::exec_with_list(first, rest, [&](char** all) { return execvp(file, all); });
  va_end(rest);
  return outcome;
}

extern "C" [[gnu::weak]] int execle(const char* path, const char* first, ...) noexcept {
  std::va_list rest;
  va_start(rest, first);
  const int outcome = hearth::detail::exec_with_list(first, rest, [&](char** all) {
    return execve(path, all, va_arg(rest, char**));  // NOLINT(clang-analyzer-valist.Uninitialized)
  });
  va_end(rest);
  return outcome;
}

// NOLINTEND(bugprone-macro-parentheses,readability-*)

namespace hearth::detail {
namespace {

// An exec() in a signal handler, or after vfork(), must not be the call that looks its target up.
HEARTH_AT_LOAD void prepare_for_offspring() {
  HEARTH_STARTS(HEARTH_FIND_START)
  ::pthread_atfork([] { put_aside_for_fork = put_settings_aside(); },
                   [] { restore_settings(put_aside_for_fork); }, nullptr);
}

}  // namespace
}  // namespace hearth::detail
