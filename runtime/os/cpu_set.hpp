// A thread's affinity mask.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>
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
    CpuSet set;
    if (::sched_getaffinity(thread, bytes, set.bits_.data()) != 0) return std::nullopt;
    return set;
  }

  void apply_to(pthread_t thread) const noexcept {
    ::pthread_setaffinity_np(thread, bytes, bits_.data());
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

  Bits bits_{};
};

}  // namespace hearth::detail::os
