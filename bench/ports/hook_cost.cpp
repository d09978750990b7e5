// Hooked calls outside cooperative(), against libc's own in the same process. It prints JSON: for
// each call, the times of both in each of many short rounds.
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <hearth/cooperative.hpp>
#include <thread>
#include <vector>

#include "common/service.hpp"

namespace {

// Both are called through a pointer, as a library would call them.
template <class Function>
Function* find(const char* name, bool is_hooked) {
  return reinterpret_cast<Function*>(::dlsym(is_hooked ? RTLD_DEFAULT : RTLD_NEXT, name));
}

template <class Prepare>
std::string compare(const char* name, Prepare prepare) {
  constexpr int repeats = 2000;
  std::array<std::vector<double>, 2> times;
  for (std::size_t round = 0; round < 802; ++round) {
    const std::size_t side = ((round + 1) / 2) % 2;
    const auto call = prepare(side == 1);
    const auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) call();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - began;
    times.at(side).push_back(time.count() / repeats);
  }
  return fmt::format(R"("{}": {{"plain": [{}], "hooked": [{}]}})", name, fmt::join(times[0], ", "),
                     fmt::join(times[1], ", "));
}

}  // namespace

int main() try {
  if (find<void>("poll", true) == find<void>("poll", false))
    throw std::logic_error{"poll is not hooked"};
  hearth::cooperative([] {}).value();  // which links the hooks
  std::jthread{[] {}}.join();          // or libc would lock without atomic instructions
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
    throw std::system_error{errno, std::generic_category(), "socketpair"};
  pollfd entry{ends[0], POLLIN, 0};
  char byte = 0;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

  const auto polling = [&](bool is_hooked) {
    return [&, poll = find<decltype(::poll)>("poll", is_hooked)] { poll(&entry, 1, 0); };
  };
  const auto passing = [&](bool is_hooked) {
    return [&, write = find<decltype(::write)>("write", is_hooked),
            read = find<decltype(::read)>("read", is_hooked)] {
      if (write(ends[1], &byte, 1) != read(ends[0], &byte, 1)) std::abort();
    };
  };
  const auto locking = [&](bool is_hooked) {
    return [&, lock = find<int(pthread_mutex_t*)>("pthread_mutex_lock", is_hooked),
            unlock = find<int(pthread_mutex_t*)>("pthread_mutex_unlock", is_hooked)] {
      lock(&mutex);
      unlock(&mutex);
    };
  };
  fmt::print("{{{}, {}, {}}}\n", compare("poll", polling), compare("write and read", passing),
             compare("lock and unlock", locking));
  return 0;
} catch (const std::exception& error) {
  return example::complain("hook_cost", error);
}
