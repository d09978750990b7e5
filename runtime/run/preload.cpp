// The library that hearth-run has the loader bring in. It must need nothing but libc.
//
// Its functions go on to the next definition, not to the engine's, since that would pass over a
// sanitizer's or another preloaded library's.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "os/clock.hpp"
#include "run/engine.hpp"

namespace hearth::detail {

// Each is null unless the program has it. For the first two, see cmake/linking.cmake.
[[gnu::weak]] void linked_hooks() __asm__(HEARTH_HOOKS_SYMBOL);
[[gnu::weak]] void linked_threads() __asm__(HEARTH_THREADS_SYMBOL);
[[gnu::weak]] void linked_asan() __asm__("__asan_init");
[[gnu::weak]] void linked_tsan() __asm__("__tsan_init");
[[gnu::weak]] void linked_msan() __asm__("__msan_init");
[[gnu::weak]] void linked_lsan() __asm__("__lsan_do_leak_check");

namespace {

using StartThread = int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
using StartC11Thread = int(thrd_t*, thrd_start_t, void*);
using ReadClock = int(clockid_t, timespec*);

// A lookup takes the loader's lock, so each is made once.
struct Engine {
  decltype(hearth_engine_before_thread)* before_thread;
  decltype(hearth_engine_watch)* watch;
  StartThread* start_thread;
  ReadClock* read_clock;
};

// Serves until the constructor has found libc's. To look that up on demand would not be safe, since
// dlsym() calls free(), which may read the clock.
int read_clock_slowly(clockid_t clock, timespec* time) noexcept {
  return static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
}

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): libc's calls bring no context
constinit std::atomic<StartThread*> next_start_thread{nullptr};
constinit std::atomic<StartC11Thread*> next_start_c11_thread{nullptr};
constinit std::atomic<ReadClock*> next_read_clock{read_clock_slowly};
constinit std::atomic<const Engine*> loaded_engine{nullptr};
constinit std::atomic_flag has_tried;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

template <class Function>
void find(Function*& function, void* library, const char* name) noexcept {
  function = reinterpret_cast<Function*>(::dlsym(library, name));
}

// Another library's constructor may call before this one's has run.
template <class Function>
Function* next(std::atomic<Function*>& known, const char* name) noexcept {
  Function* function = known.load(std::memory_order_relaxed);
  if (function != nullptr) return function;
  find(function, RTLD_NEXT, name);
  return known = function;
}

// A program that only takes the function's address has an undefined symbol to stand for it.
bool is_replaced(const char* name) noexcept {
  Dl_info found{};
  const ElfW(Sym)* symbol = nullptr;
  const void* function = ::dlsym(RTLD_DEFAULT, name);
  ::dladdr1(function, &found, reinterpret_cast<void**>(const_cast<ElfW(Sym)**>(&symbol)),
            RTLD_DL_SYMENT);
  Dl_info libc{};
  ::dladdr(::dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc);
  return found.dli_fbase != libc.dli_fbase && symbol != nullptr && symbol->st_shndx != SHN_UNDEF;
}

// A process cannot be patched twice. Under a sanitizer it is not safe even to load the engine,
// since some misjudge the thread-locals of a library that comes late, and crash at exit.
const char* obstacle() noexcept {
  if (&linked_hooks != nullptr) return "it links hearth::hooks, and not hearth::threads";
  if (&linked_asan != nullptr) return "it is built with AddressSanitizer";
  if (&linked_tsan != nullptr) return "it is built with ThreadSanitizer";
  if (&linked_msan != nullptr) return "it is built with MemorySanitizer";
  if (&linked_lsan != nullptr) return "it is built with LeakSanitizer";
  if (is_replaced("free") && !(is_replaced("aligned_alloc") && is_replaced("posix_memalign")))
    return "it replaces malloc() without aligned_alloc() and posix_memalign()";
  // GCC's static runtimes export only their wrappers, and nothing else wraps this function.
  constexpr const char* wrapped = "__tls_get_addr";
  const bool is_wrapped = ::dlsym(RTLD_DEFAULT, wrapped) != ::dlsym(RTLD_NEXT, wrapped);
  return is_wrapped ? "it is built with a sanitizer" : nullptr;
}

void* stand_aside(const char* why, const char* detail = "") noexcept {
  ::dprintf(STDERR_FILENO, "hearth: this program runs on kernel threads, since %s%s\n", why,
            detail);
  return nullptr;
}

void* open_engine() noexcept {
  if (&linked_threads != nullptr) return nullptr;
  if (const char* why = obstacle()) return stand_aside(why);

  // $ORIGIN would be the directory of any library that wraps dlopen().
  Dl_info self{};
  ::dladdr(&has_tried, &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  const auto length = static_cast<int>(slash != nullptr ? slash + 1 - self.dli_fname : 0);
  static constinit std::array<char, PATH_MAX> path{};
  std::snprintf(path.data(), path.size(), "%.*s%s", length, self.dli_fname, engine_file);
  void* engine = ::dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps one message for each thread
  return engine != nullptr ? engine : stand_aside("hearth could not be loaded: ", ::dlerror());
}

// Null if it cannot be loaded. It is also null while it is being loaded, so nobody ever waits here.
const Engine* load_engine() noexcept {
  if (has_tried.test_and_set()) return loaded_engine;
  const int error = errno;
  if (void* library = open_engine()) {
    static constinit Engine engine{};
    find(engine.before_thread, library, "hearth_engine_before_thread");
    find(engine.watch, library, "hearth_engine_watch");
    find(engine.start_thread, library, "pthread_create");
    find(engine.read_clock, library, "clock_gettime");
    loaded_engine = &engine;
  }
  errno = error;
  return loaded_engine;
}

// Returns whether the thread is one of hearth's own.
bool announce_thread() noexcept {
  const Engine* engine = load_engine();
  return engine != nullptr && engine->before_thread();
}

StartThread* thread_starter() noexcept {
  return announce_thread() ? loaded_engine.load()->start_thread
                           : next(next_start_thread, "pthread_create");
}

ReadClock* clock_reader(clockid_t clock) noexcept {
  const Engine* engine = os::may_be_threads_clock(clock) ? loaded_engine.load() : nullptr;
  return engine != nullptr ? engine->read_clock : next_read_clock.load();
}

[[gnu::constructor]] void begin() noexcept {
  next_read_clock = reinterpret_cast<ReadClock*>(::dlsym(RTLD_NEXT, "clock_gettime"));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): hearth never sets one
  if (std::getenv("HEARTH_STATS") == nullptr || obstacle() != nullptr) return;
  if (const Engine* engine = load_engine()) engine->watch();
}

}  // namespace
}  // namespace hearth::detail

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*body)(void*), void* argument) noexcept {
  return hearth::detail::thread_starter()(thread, attributes, body, argument);
}

extern "C" int thrd_create(thrd_t* thread, thrd_start_t body, void* argument) {
  namespace hd = hearth::detail;
  hd::announce_thread();
  return hd::next(hd::next_start_c11_thread, "thrd_create")(thread, body, argument);
}

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  return hearth::detail::clock_reader(clock)(clock, time);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// AddressSanitizer would abort, since it is not the first library. Its wrappers are still reached.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "verify_asan_link_order=0"; }
