// The floating-point modes of a thread: rounding, flushing to zero, and which exceptions trap.
// fegetmode() would serve, but shows in the cost of a spawn.
#pragma once

#include <cfenv>
#include <cstdint>

namespace hearth::detail::os {

// Made as the calling thread's modes are.
class FloatMode {
 public:
#ifdef __x86_64__
  FloatMode() noexcept {
    constexpr std::uint32_t raised_flags = 0x3F;
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(sse_), "=m"(x87_));
    sse_ &= ~raised_flags;
  }

  void apply() const noexcept { asm volatile("ldmxcsr %0; fldcw %1" ::"m"(sse_), "m"(x87_)); }
#elif defined(__aarch64__)
  FloatMode() noexcept { asm volatile("mrs %0, fpcr" : "=r"(control_)); }
  void apply() const noexcept { asm volatile("msr fpcr, %0" ::"r"(control_)); }
#else
  FloatMode() noexcept : control_{std::fegetround()} {}
  void apply() const noexcept { std::fesetround(static_cast<int>(control_)); }
#endif

  // Setting them is slow, and they have seldom changed.
  void restore() const noexcept {
    if (*this != FloatMode{}) [[unlikely]] {
      apply();
    }
  }

  friend bool operator==(const FloatMode&, const FloatMode&) = default;

 private:
#ifdef __x86_64__
  std::uint32_t sse_;
  std::uint16_t x87_;
#else
  std::int64_t control_;
#endif
};

}  // namespace hearth::detail::os
