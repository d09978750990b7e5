// A thread's affinity mask.
//
// Since Linux 6.2 the kernel remembers the mask that a thread asked for, passes it on to the
// threads and processes that it starts, and intersects it with every later cpuset. A thread that
// asks for just the CPUs that the process has now will miss those that it gets later. Only one that
// has asked for nothing, or for every CPU, follows its cpuset.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <optional>

namespace hearth::detail::os {

class CpuSet {
 public:
  static CpuSet only(unsigned cpu) noexcept {
    CpuSet set;
    CPU_SET_S(cpu, bytes, set.bits_.data());
    return set;
  }

  // Of the thread with that id, or for 0 the caller's.
  static std::optional<CpuSet> of(pid_t thread) noexcept {
    const Turn turn;
    CpuSet set;
    if (::sched_getaffinity(thread, bytes, set.bits_.data()) != 0) return std::nullopt;
    return set;
  }

  // Returns whether the system allowed it.
  static bool pin(pthread_t thread, unsigned cpu) noexcept { return only(cpu).ask_for(thread); }

  // Gives the thread these CPUs, in such a way that it follows its cpuset if they are all of that.
  void apply_to(pthread_t thread) const noexcept {
    if (!is_mask_of(thread)) replace_pin_of(thread);
  }

  // The same for a thread that has been pinned, which the kernel must forget even if the thread has
  // the right CPUs for now.
  void replace_pin_of(pthread_t thread) const noexcept {
    CpuSet every;
    std::memset(every.bits_.data(), 0xff, bytes);
    const Turn turn;
    if (every.ask_for(thread) && !is_mask_of(thread)) ask_for(thread);
  }

  void add(const CpuSet& other) noexcept {
    CPU_OR_S(bytes, bits_.data(), bits_.data(), other.bits_.data());
  }

  [[nodiscard]] bool has(unsigned cpu) const noexcept {
    return CPU_ISSET_S(cpu, bytes, bits_.data()) != 0;
  }

  [[nodiscard]] unsigned size() const noexcept {
    return static_cast<unsigned>(CPU_COUNT_S(bytes, bits_.data()));
  }

  bool operator==(const CpuSet& other) const noexcept {
    return CPU_EQUAL_S(bytes, bits_.data(), other.bits_.data());
  }

 private:
  using Bits = std::array<cpu_set_t, 8>;  // 8,192 CPUs, the most that Linux can be built for
  static constexpr std::size_t bytes = sizeof(Bits);

  // Keeps of() from seeing a thread in the moment when it has more CPUs than `taskset` allows. The
  // lock holds the id of the process, so a forked child finds it free.
  class Turn {
   public:
    Turn() noexcept {
      for (const pid_t self = ::getpid(); holder.exchange(self) == self;) ::sched_yield();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { holder = 0; }

   private:
    static inline constinit std::atomic<pid_t> holder{0};
  };

  // The caller goes by 0 in these two, since after vfork() its pthread_t names its parent.
  bool ask_for(pthread_t thread) const noexcept {
    return (thread == ::pthread_self()
                ? ::sched_setaffinity(0, bytes, bits_.data())
                : ::pthread_setaffinity_np(thread, bytes, bits_.data())) == 0;
  }

  [[nodiscard]] bool is_mask_of(pthread_t thread) const noexcept {
    CpuSet own;
    thread == ::pthread_self() ? ::sched_getaffinity(0, bytes, own.bits_.data())
                               : ::pthread_getaffinity_np(thread, bytes, own.bits_.data());
    return own == *this;
  }

  Bits bits_{};
};

}  // namespace hearth::detail::os
