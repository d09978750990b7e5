// Handlers that run one at a time.
//
// Each is a fiber of its own, so that nothing of one reaches the next. It is made when the handler
// is posted, and so inherits from the poster, and is launched when the one before it has gone.
#pragma once

#include <atomic>
#include <hearth/adapters/detail/asio_steps.hpp>
#include <hearth/detail/job.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/runtime.hpp>
#include <list>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

namespace hearth::detail {

class AsioStrand : public std::enable_shared_from_this<AsioStrand> {
 public:
  explicit AsioStrand(Runtime& runtime) noexcept : runtime_{&runtime} {}

  void add(AsioStep step) {
    std::list<Fiber*> place{nullptr};  // first, since nothing may fail once the fiber is made
    Fiber& fiber = prepare(std::move(step));
    place.front() = &fiber;
    std::unique_lock lock{lock_};
    if (std::exchange(is_taken_, true)) return waiting_.splice(waiting_.end(), place);
    lock.unlock();
    launch_detached(fiber);
  }

  [[nodiscard]] bool is_held_by_caller() const noexcept {
    return runner_.load(std::memory_order_relaxed) == &current_context();
  }

 private:
  // A fiber's callable. It is destroyed even if the handler throws or the fiber gets no stack.
  struct Turn {
    struct End {
      void operator()(AsioStrand* ended) const noexcept { ended->pass_on(); }
    };

    void operator()() {
      strand->runner_.store(&current_context(), std::memory_order_relaxed);
      step();
    }

    std::shared_ptr<AsioStrand> strand;
    std::unique_ptr<AsioStrand, End> end;
    AsioStep step;  // last, so that the handler has gone before the next starts
  };

  Fiber& prepare(AsioStep step) {
    Turn turn{shared_from_this(), {this, {}}, std::move(step)};
    try {
      return prepare_task(*runtime_, JobSource<void, Turn>{std::move(turn)}.recipe());
    } catch (...) {
      // NOLINTNEXTLINE(bugprone-use-after-move): only a fiber that is made takes it
      std::ignore = turn.end.release();
      throw;
    }
  }

  void pass_on() noexcept {
    runner_.store(nullptr, std::memory_order_relaxed);
    std::list<Fiber*> next;
    {
      const std::lock_guard lock{lock_};
      is_taken_ = !waiting_.empty();
      if (!is_taken_) return;
      next.splice(next.end(), waiting_, waiting_.begin());
    }
    launch_detached(*next.front());
  }

  Runtime* runtime_;
  std::atomic<const Context*> runner_{nullptr};
  SpinLock lock_;  // guards the rest
  bool is_taken_ = false;
  std::list<Fiber*> waiting_;
};

}  // namespace hearth::detail
