// What a fiber and a ring share while a request is out.
#pragma once

#include <cstdint>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <mutex>

namespace hearth::detail {

// A request in flight, on the stack of the fiber that made it.
struct Operation {
  explicit Operation(Waiter& first) noexcept : waiter{&first} {}

  [[nodiscard]] std::uint64_t tag() const noexcept {
    return reinterpret_cast<std::uintptr_t>(this);
  }

  void complete(std::int32_t outcome) noexcept {
    Wakeup wakeup;
    const std::lock_guard guard{lock};
    result = outcome;
    done = true;
    wakeup.claim(*waiter);
  }

  // For the fiber, after its first wait. Returns false if there is a result, and else has `next`
  // woken when there is.
  bool redirect_to(Waiter& next) noexcept {
    const std::lock_guard guard{lock};
    waiter = &next;
    return !done;
  }

  SpinLock lock;
  bool done = false;
  std::int32_t result = 0;
  Waiter* waiter;
};

}  // namespace hearth::detail
