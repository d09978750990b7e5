// One system call of the program's, from the moment that hearth catches it.
#pragma once

#include <cstdint>
#include <ctime>
#include <hearth/detail/time.hpp>
#include <type_traits>
#include <utility>

#include "hooks/files.hpp"
#include "hooks/machine.hpp"
#include "os/system_call.hpp"

namespace hearth::detail {

// For how long a call's fiber has not run, in all of its waits. That is no CPU time of the
// thread's.
struct Absence {
  // Between any two switches, and after the last. `stopped_at` is when the fiber's last run ended.
  void note(Instant stopped_at, Instant now) noexcept {
    if (std::exchange(last_stop, stopped_at) != stopped_at) length += now - stopped_at;
  }

  Instant last_stop = never;
  Duration length{};
};

enum class Verdict : std::uint8_t {
  kernel,       // it is left to the thread's own kernel thread
  done,         // it has its result
  interrupted,  // by a signal, or on a worker by the fiber's cancellation or deadline
};

// The kernel is asked once for each page, until any memory is unmapped or protected.
bool is_readable(std::uintptr_t address) noexcept;
void forget_readable_pages() noexcept;

struct Call {
  explicit Call(Frame& registers) noexcept : frame{registers} {}

  [[nodiscard]] long number() const noexcept { return frame.number; }

  template <class T>
  [[nodiscard]] T argument(std::size_t position) const noexcept {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(frame.arguments[position]);  // NOLINT(performance-no-int-to-ptr)
    } else {
      return static_cast<T>(frame.arguments[position]);
    }
  }

  Verdict finish(long answer) noexcept {
    result = answer;
    return Verdict::done;
  }

  // Makes it as it was written, on the present kernel thread.
  [[nodiscard]] long make(const std::atomic<bool>& unless = os::never_give_up) const noexcept {
    return os::hearth_system_call(number(), frame.arguments.data(), &unless);
  }

  // Whether hearth may read what an argument points to. If not, the kernel is left to answer.
  [[nodiscard]] bool can_read(const void* pointer) const noexcept {
    constexpr std::uintptr_t callers_frames = 4096;
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    return address - reinterpret_cast<std::uintptr_t>(&frame) < callers_frames ||
           is_readable(address);
  }

  [[nodiscard]] bool is_time(const timespec* time) const noexcept {
    return can_read(time) && time->tv_sec >= 0 && time->tv_nsec >= 0 &&
           time->tv_nsec < 1'000'000'000;
  }

  Frame& frame;
  Verdict verdict = Verdict::kernel;
  long result = 0;

  // On its kernel thread, what ends its waits. Null on a worker, where they are a fiber's.
  const std::atomic<bool>* give_up = nullptr;

  // What a deadline may end inside cooperative(), of the waits in futex(): a condition's alone.
  bool futex_is_interruptible = true;

  // A call that has begun to wait on a worker may have to continue on its kernel thread.
  bool is_under_way = false;
  bool is_restartable = false;  // after a handler with SA_RESTART
  Instant until = never;
  std::size_t transferred = 0;
  FileUse use;
  Absence absence;
};

inline Duration span_of(const timespec& time) noexcept {
  const Instant whole{saturate(std::chrono::seconds{time.tv_sec})};
  return later_by(whole, Duration{time.tv_nsec}).time_since_epoch();
}

}  // namespace hearth::detail
