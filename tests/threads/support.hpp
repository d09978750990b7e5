// What the programs in this folder share. They know nothing of hearth: each runs once on the kernel
// and once under hearth-run, and must behave the same.
#pragma once

#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <ctime>
#include <functional>
#include <source_location>
#include <string>
#include <system_error>
#include <utility>

namespace threads {

using namespace std::chrono_literals;

// Checks a call that only prepares a test.
template <class Result>
Result must(Result result, std::source_location where = std::source_location::current()) {
  if (result < 0) {
    const int error = errno;
    throw std::system_error(error, std::generic_category(),
                            std::string(where.file_name()) + ":" + std::to_string(where.line()));
  }
  return result;
}

inline timespec to_timespec(std::chrono::nanoseconds time) {
  return {time / 1s, (time % 1s).count()};
}

inline std::chrono::nanoseconds now(clockid_t clock) {
  timespec time{};
  must(clock_gettime(clock, &time));
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

inline timespec after(std::chrono::nanoseconds time, clockid_t clock) {
  return to_timespec(now(clock) + time);
}

inline int nap(std::chrono::nanoseconds time) {
  const timespec length = to_timespec(time);
  return nanosleep(&length, nullptr);
}

// Makes an ordinary wait, which is where hearth-run moves a thread to a worker.
inline void settle() { nap(1us); }

// Gives another thread the time to begin its wait. No outcome may depend on whether it did.
inline void linger() { nap(2ms); }

inline void until(const std::function<bool()>& condition) {
  while (!condition()) nap(50us);
}

// A thread that settles before it runs its body. Unlike std::thread, it tells how it ended.
class Thread {
 public:
  explicit Thread(std::function<void()> body, const pthread_attr_t* attributes = nullptr)
      : body_(std::move(body)) {
    errno = pthread_create(&handle_, attributes, enter, this);
    must(-errno);
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { join(); }

  pthread_t handle() const { return handle_; }
  void signal(int number) const { pthread_kill(handle_, number); }

  void* join() {
    if (!std::exchange(joined_, true)) pthread_join(handle_, &result_);
    return result_;
  }

  // Returns whether the thread ended by the cancellation.
  bool cancel() {
    pthread_cancel(handle_);
    return join() == PTHREAD_CANCELED;
  }

  // One signal could arrive before the call that it is meant to interrupt.
  void signal_until(int number, const std::function<bool()>& condition) const {
    until([&] {
      if (condition()) return true;
      signal(number);
      return false;
    });
  }

 private:
  static void* enter(void* self) {
    settle();
    static_cast<Thread*>(self)->body_();
    return nullptr;
  }

  std::function<void()> body_;
  pthread_t handle_{};
  void* result_ = nullptr;
  bool joined_ = false;
};

inline void on_thread(std::function<void()> body) { Thread(std::move(body)).join(); }

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number, std::source_location where = std::source_location::current())
      : number_(must(number, where)) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    other.close();
    return *this;
  }
  ~Fd() { close(); }

  operator int() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  int close() { return number_ < 0 ? 0 : ::close(release()); }

 private:
  int number_ = -1;
};

inline int unread(int fd) {
  int count = 0;
  must(ioctl(fd, FIONREAD, &count));
  return count;
}

}  // namespace threads
