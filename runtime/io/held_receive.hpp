// One receive that is kept out of the ring while its worker spins, and tried directly instead.
//
// The kernel finishes a ring's request on the thread that submitted it, so data that arrives on
// another CPU reaches even a spinning worker only by an interrupt. Asking the socket needs none.
#pragma once

#include <atomic>
#include <cerrno>
#include <hearth/detail/atomic.hpp>
#include <mutex>
#include <span>

#include "io/backend.hpp"
#include "io/operation.hpp"

namespace hearth::detail {

class HeldReceive {
 public:
  [[nodiscard]] bool is_held() const noexcept {
    return operation_.load(std::memory_order_relaxed) != nullptr;
  }

  // For the worker's own thread, when nothing is held.
  void hold(Operation& operation, const Descriptor& socket, std::span<std::byte> buffer) noexcept {
    const std::lock_guard lock{lock_};
    socket_ = &socket;
    buffer_ = buffer;
    operation_.store(&operation, std::memory_order_relaxed);
  }

  // Returns the operation once it has a result, which the caller must then deliver.
  Operation* attempt(IoResult& result) noexcept {
    const std::lock_guard lock{lock_};
    if (!is_held()) return nullptr;
    result = receive_now(*socket_, buffer_);
    return result == -EAGAIN ? nullptr : operation_.exchange(nullptr, std::memory_order_relaxed);
  }

  // Lets go of it if `push` can queue it in the ring.
  template <class Push>
  void release(Push push) noexcept {
    const std::lock_guard lock{lock_};
    if (is_held() && push(*operation_.load(std::memory_order_relaxed), *socket_, buffer_)) {
      operation_.store(nullptr, std::memory_order_relaxed);
    }
  }

  // For an interrupted fiber. If this fails, its request is in the ring or has a result.
  bool take_back(Operation& operation) noexcept {
    const std::lock_guard lock{lock_};
    Operation* expected = &operation;
    return operation_.compare_exchange_strong(expected, nullptr, std::memory_order_relaxed);
  }

 private:
  SpinLock lock_;
  Atomic<Operation*> operation_{nullptr};  // written under the lock
  const Descriptor* socket_ = nullptr;
  std::span<std::byte> buffer_;
};

}  // namespace hearth::detail
