// The sanitizers' fiber interface. The symbols are weak, so one build of hearth serves programs
// built with AddressSanitizer and without.
#pragma once

#include <cstddef>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl*)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* low,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** low,
                                                   std::size_t* size);
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, std::size_t size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, std::size_t size);
[[gnu::weak]] void __lsan_ignore_object(const void* object);
[[gnu::weak]] void __lsan_register_root_region(const void* start, std::size_t size);
[[gnu::weak]] void __lsan_unregister_root_region(const void* start, std::size_t size);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl*)

namespace hearth::detail::sanitizers {

inline bool has_asan() noexcept { return &__asan_poison_memory_region != nullptr; }
inline bool has_tsan() noexcept { return &__tsan_switch_to_fiber != nullptr; }

// Neither that allocation nor what it points to counts as a leak.
inline void may_leak(const void* object) noexcept {
  if (&__lsan_ignore_object != nullptr) __lsan_ignore_object(object);
}

inline void poison(const void* start, std::size_t size) noexcept {
  if (has_asan()) [[unlikely]] {
    __asan_poison_memory_region(start, size);
  }
}

inline void unpoison(const void* start, std::size_t size) noexcept {
  if (has_asan()) [[unlikely]] {
    __asan_unpoison_memory_region(start, size);
  }
}

}  // namespace hearth::detail::sanitizers
