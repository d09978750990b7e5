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
  FloatMode() noexcept { asm volatile("stmxcsr %0; fnstcw %1" : "=m"(sse_), "+m"(x87_)); }

  // On AMD's cores this takes less than half as long as reading them would.
  void apply() const noexcept { asm volatile("ldmxcsr %0; fldcw %1" ::"m"(sse_), "m"(x87_)); }

 private:
  std::uint32_t sse_;
  std::uint32_t x87_ = 0;  // twice as wide as it need be, so that there is no padding to copy
#else
#ifdef __aarch64__
  FloatMode() noexcept { asm volatile("mrs %0, fpcr" : "=r"(control_)); }

  // Setting them is slow, and they have seldom changed.
  void apply() const noexcept {
    if (control_ != FloatMode{}.control_) asm volatile("msr fpcr, %0" ::"r"(control_));
  }
#else
  FloatMode() noexcept : control_{std::fegetround()} {}
  void apply() const noexcept { std::fesetround(static_cast<int>(control_)); }
#endif

 private:
  std::int64_t control_;
#endif
};

}  // namespace hearth::detail::os
