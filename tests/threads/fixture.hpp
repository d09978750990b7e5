// Helpers for the GoogleTest half of this folder.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "channel.hpp"

// A test whose body runs on a created thread, since the main thread may never become a fiber.
#define THREAD_TEST(suite, name)                      \
  struct suite##name {                                \
    static void body();                               \
  };                                                  \
  TEST(suite, name) { on_thread(suite##name::body); } \
  void suite##name::body()

namespace threads {

// With this argument the program does not run tests, but ends its main thread before another.
inline constexpr const char* end_main_first = "--end-main-first";

// After that one, this makes a handler of exit() raise a signal, whose own handler prints a "!".
inline constexpr const char* raise_at_exit = "--raise-at-exit";

// Threads that each run the body with their own index, and are joined at the end of the scope.
class Crowd {
 public:
  Crowd(int size, const std::function<void(int)>& body) {
    for (int index = 0; index < size; ++index) threads_.emplace_back([=] { body(index); });
  }

 private:
  std::deque<Thread> threads_;
};

inline void on_threads(int size, const std::function<void(int)>& body) {
  const Crowd crowd(size, body);
}

inline int more_than_cpus() { return static_cast<int>(std::thread::hardware_concurrency()) + 2; }

inline void await(const std::atomic<bool>& flag) {
  until([&] { return flag.load(); });
}

// Makes no system call, so only preemption lets another thread have the CPU.
inline void spin_until(const std::atomic<bool>& flag) {
  while (!flag) {
  }
}

inline sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

inline bool is_blocked(int number) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, number) == 1;
}

// Changes this thread's mask for one signal until the end of the scope.
class Mask {
 public:
  Mask(int how, int number) {
    const sigset_t set = signal_set({number});
    pthread_sigmask(how, &set, &before_);
  }
  Mask(const Mask&) = delete;
  Mask& operator=(const Mask&) = delete;
  ~Mask() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// Handles a signal until the end of the scope.
class Handler {
 public:
  using Body = std::function<void(const siginfo_t&)>;

  Handler(int number, Body body, int flags = 0, sigset_t mask = {}) : number_(number) {
    body_for(number) = std::move(body);
    struct sigaction action{};
    action.sa_sigaction = [](int raised, siginfo_t* info, void*) { body_for(raised)(*info); };
    action.sa_flags = flags | SA_SIGINFO;
    action.sa_mask = mask;
    must(sigaction(number, &action, &before_));
  }
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  ~Handler() { sigaction(number_, &before_, nullptr); }

 private:
  static Body& body_for(int number) {
    static std::array<Body, NSIG> bodies;
    return bodies.at(static_cast<size_t>(number));
  }

  int number_;
  struct sigaction before_{};
};

// Calls `test` with each kind of wait. Every one is a cancellation point, and never ends by itself.
inline void for_each_wait(const std::function<void(const std::function<void()>&)>& test) {
  const Channel tcp(Kind::tcp);
  const Channel pipe(Kind::pipe);
  const Channel local(Kind::unix_stream);
  const Fd listener = listening_socket(Kind::tcp);
  const Fd epoll(epoll_create1(0));
  std::string bytes(1 << 20, 'x');
  pollfd entry{tcp.in, POLLIN, 0};
  epoll_event event{};
  sem_t semaphore{};
  sem_init(&semaphore, 0, 0);
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  const timespec distant = after(1h, CLOCK_REALTIME);
  const auto on_condition = [&](const timespec* limit) {
    std::mutex mutex;
    const std::lock_guard lock(mutex);
    return limit == nullptr ? pthread_cond_wait(&condition, mutex.native_handle())
                            : pthread_cond_timedwait(&condition, mutex.native_handle(), limit);
  };
  Thread endless([&] { tcp.get(); });

  const std::initializer_list<std::pair<const char*, std::function<void()>>> waits{
      {"nanosleep", [] { nap(1h); }},
      {"pause", pause},
      {"read of a socket", [&] { tcp.get(); }},
      {"read of a pipe", [&] { pipe.get(); }},
      {"recv", [&] { recv(tcp.in, bytes.data(), 1, 0); }},
      {"write", [&] { write(local.out, bytes.data(), bytes.size()); }},
      {"accept", [&] { return accept(listener, nullptr, nullptr); }},
      {"poll", [&] { poll(&entry, 1, -1); }},
      {"select", [] { select(0, nullptr, nullptr, nullptr, nullptr); }},
      {"epoll_wait", [&] { epoll_wait(epoll, &event, 1, -1); }},
      {"sem_wait", [&] { sem_wait(&semaphore); }},
      {"sem_timedwait", [&] { sem_timedwait(&semaphore, &distant); }},
      {"pthread_cond_wait", [&] { on_condition(nullptr); }},
      {"pthread_cond_timedwait", [&] { on_condition(&distant); }},
      {"pthread_join", [&] { pthread_join(endless.handle(), nullptr); }}};
  for (const auto& wait : waits) {
    SCOPED_TRACE(wait.first);
    test([&] {
      while (true) wait.second();
    });
  }
  tcp.put();
}

}  // namespace threads
