// Repeats one of the runtime's commonest operations on one worker, and prints how many it makes in
// a second. It uses only what 0.1.0 had, so that it can be built against that release too.
//
// Under Callgrind it has the repeats counted, and nothing else. The scheduler skips work while runs
// are brief, so that thread then gets a clock on which they are, and which knows no noise.
#include <dlfcn.h>
#include <valgrind/callgrind.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <hearth/hearth.hpp>
#include <iostream>
#include <map>
#include <mutex>

namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): clock_gettime() reads it
thread_local bool has_steady_pace = false;

template <class Operation>
void repeat(long count, Operation operation) {
  has_steady_pace = RUNNING_ON_VALGRIND != 0;
  for (long i = 0; i < count / 4; ++i) operation();
  const auto began = std::chrono::steady_clock::now();
  CALLGRIND_TOGGLE_COLLECT;
  for (long i = 0; i < count; ++i) operation();
  CALLGRIND_TOGGLE_COLLECT;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - began;
  std::cout << "requests/s " << static_cast<double>(count) / time.count() << '\n' << std::flush;
  std::_Exit(0);
}

// To another fiber and back.
void yield(long count) {
  const auto other = hearth::spawn([] {
    for (;;) hearth::this_fiber::yield();
  });
  repeat(count, [] { hearth::this_fiber::yield(); });
}

// A value goes to another fiber and back, through two channels.
void handoff(long count) {
  hearth::Channel<int> ping{1};
  hearth::Channel<int> pong{1};
  const auto other = hearth::spawn([&] {
    for (;;) pong.send(ping.recv().value()).value();
  });
  repeat(count, [&] {
    ping.send(1).value();
    pong.recv().value();
  });
}

void spawn(long count) {
  repeat(count, [] { hearth::spawn([] {}).join(); });
}

void lock(long count) {
  hearth::Mutex mutex;
  repeat(count, [&] { const std::lock_guard held{mutex}; });
}

// Both ends of a request over TCP.
void echo(long count) {
  auto listener = hearth::TcpListener::bind("127.0.0.1:0").value();
  auto client = hearth::TcpStream::connect(listener.local_address()).value();
  const auto server = hearth::spawn([stream = listener.accept().value()]() mutable {
    for (std::array<std::byte, 256> bytes{};;)
      stream.write_all(std::span{bytes}.first(stream.read(bytes).value())).value();
  });
  std::array<std::byte, 256> bytes{};
  repeat(count, [&] {
    client.write_all(std::span{bytes}.first(64)).value();
    client.read(bytes).value();
  });
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real =
      reinterpret_cast<decltype(&clock_gettime)>(::dlsym(RTLD_NEXT, "clock_gettime"));
  thread_local long last = 0;
  if (!has_steady_pace || last == 0) {
    const int result = real(clock, time);
    if (clock == CLOCK_MONOTONIC) last = (time->tv_sec * 1'000'000'000) + time->tv_nsec;
    return result;
  }
  last += 300;
  *time = {last / 1'000'000'000, last % 1'000'000'000};
  return 0;
}

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(long)> paths{
      {"yield", yield}, {"handoff", handoff}, {"spawn", spawn}, {"lock", lock}, {"echo", echo}};
  if (argc != 3 || !paths.contains(argv[1]))
    throw std::invalid_argument{"usage: hot_paths yield|handoff|spawn|lock|echo COUNT"};
  hearth::Runtime{hearth::Options{.workers = 1}}.run(
      [&] { paths.at(argv[1])(std::stol(argv[2])); });
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
