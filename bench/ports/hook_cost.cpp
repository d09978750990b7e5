// What linking the hooks costs calls outside cooperative(). The process is patched when it starts
// its first thread, so a second copy of libc that is loaded afterwards is the standard. It prints
// JSON: for each call, the times of both in each of many short rounds.
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gnu/lib-names.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstring>
#include <hearth/cooperative.hpp>
#include <thread>
#include <vector>

#include "common/service.hpp"

namespace {

// Both are called through a pointer, as a library would call them.
template <class Function>
Function* find(const char* name, bool is_hooked) {
  static void* const plain_libc = ::dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW);
  if (plain_libc == nullptr) throw std::runtime_error{"a second libc cannot be loaded"};
  return reinterpret_cast<Function*>(::dlsym(is_hooked ? RTLD_DEFAULT : plain_libc, name));
}

// The function is little more than its system call.
bool is_patched() {
  return std::memcmp(find<void>("getppid", true), find<void>("getppid", false), 16) != 0;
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
  hearth::cooperative([] {}).value();  // which links the hooks
  std::jthread{[] {}}.join();
  if (!is_patched()) throw std::runtime_error{"the process was not patched"};
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
    throw std::system_error{errno, std::generic_category(), "socketpair"};
  pollfd entry{ends[0], POLLIN, 0};
  char byte = 0;
  std::uint32_t word = 0;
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
  // As when a lock that was contended is released.
  const auto waking = [&](bool is_hooked) {
    return [&, call = find<long(long, ...)>("syscall", is_hooked)] {
      call(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    };
  };
  fmt::print("{{{}, {}, {}, {}}}\n", compare("poll", polling), compare("write and read", passing),
             compare("lock and unlock", locking), compare("futex wake", waking));
  return 0;
} catch (const std::exception& error) {
  return example::complain("hook_cost", error);
}
