// Handlers that run one at a time, on a fiber that lasts while there are any.
#pragma once

#include <atomic>
#include <deque>
#include <hearth/adapters/detail/asio_steps.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/runtime.hpp>
#include <hearth/this_fiber.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace hearth::detail {

class AsioStrand : public std::enable_shared_from_this<AsioStrand> {
 public:
  explicit AsioStrand(Runtime& runtime) noexcept : runtime_{&runtime} {}

  void add(AsioStep step) {
    const std::lock_guard lock{lock_};
    if (!has_fiber_) start_fiber();
    steps_.push_back(std::move(step));
  }

  [[nodiscard]] bool is_held_by_caller() const noexcept {
    return runner_.load(std::memory_order_relaxed) == &current_context();
  }

 private:
  void start_fiber() {
    runtime_->spawn([self = shared_from_this()] { self->run(); }).detach();
    has_fiber_ = true;
  }

  // An exception ends this fiber, so that it is reported. If no other can take over, the next add()
  // tries again.
  void run() try {
    while (std::optional<AsioStep> step = next()) {
      runner_.store(&current_context(), std::memory_order_relaxed);
      (*step)();
      runner_.store(nullptr, std::memory_order_relaxed);
      this_fiber::maybe_yield();
    }
  } catch (...) {
    runner_.store(nullptr, std::memory_order_relaxed);
    const std::lock_guard lock{lock_};
    has_fiber_ = false;
    start_fiber();
    throw;
  }

  std::optional<AsioStep> next() noexcept {
    const std::lock_guard lock{lock_};
    has_fiber_ = !steps_.empty();
    if (!has_fiber_) return std::nullopt;
    AsioStep step = std::move(steps_.front());
    steps_.pop_front();
    return step;
  }

  Runtime* runtime_;
  std::atomic<const Context*> runner_{nullptr};
  SpinLock lock_;  // guards the rest
  bool has_fiber_ = false;
  std::deque<AsioStep> steps_;
};

}  // namespace hearth::detail
