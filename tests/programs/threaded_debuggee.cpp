// Plain threads in known waits, for a debugger under hearth-run. It stops itself with SIGTRAP.
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <latch>
#include <mutex>
#include <thread>

namespace {

using namespace std::chrono_literals;

[[gnu::noinline]] void reading_here() {
  std::array<int, 2> ends{};
  char byte = 0;
  if (::pipe(ends.data()) != 0 || ::read(ends[0], &byte, 1) != 1) std::abort();
}

[[gnu::noinline]] void sleeping_here() { std::this_thread::sleep_for(1h); }

[[gnu::noinline]] void awaiting_here() {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable{}.wait(lock, [] { return false; });
}

[[gnu::noinline]] void thread_begins_here(const char* name, void (*wait)(), std::latch* ready) {
  ::pthread_setname_np(::pthread_self(), name);
  for (int i = 0; i < 50; ++i) std::this_thread::sleep_for(100us);
  ready->count_down();
  wait();
}

}  // namespace

int main() {
  std::latch ready{3};
  std::thread{thread_begins_here, "reader", reading_here, &ready}.detach();
  std::thread{thread_begins_here, "sleeper", sleeping_here, &ready}.detach();
  std::thread{thread_begins_here, "awaiter", awaiting_here, &ready}.detach();
  ready.wait();
  std::this_thread::sleep_for(500ms);  // nothing tells a plain program that a wait has begun
  return std::raise(SIGTRAP);
}
