// A ThreadPool that belongs to the process, and to no runtime.
#pragma once

#include <atomic>
#include <memory>

#include "os/process_cpus.hpp"
#include "sched/wait.hpp"
#include "sync/thread_pool.hpp"

namespace hearth::detail {

// A forked child has none of its parent's threads, and perhaps a lock that one of them held. It
// leaves that pool untouched, and makes another.
class ProcessPool {
 public:
  using Shared = std::shared_ptr<ThreadPool>;

  ProcessPool(unsigned limit, std::size_t max_queued)
      : limit_{limit}, max_queued_{max_queued}, latest_{make().release()} {}
  ProcessPool(const ProcessPool&) = delete;
  ProcessPool& operator=(const ProcessPool&) = delete;

  ~ProcessPool() {
    if ((*latest_)->is_inherited()) return;
    const std::unique_ptr<const Shared> last{latest_};
    (*last)->let_go();
  }

  [[nodiscard]] BlockingStats stats() const noexcept { return (*latest_)->stats(); }

  Shared get() {
    if (const Shared* seen = latest_; (*seen)->is_inherited()) {
      std::unique_ptr<const Shared> fresh = make();
      if (latest_.compare_exchange_strong(seen, fresh.get())) return *fresh.release();
    }
    return *latest_;
  }

 private:
  static void settle() noexcept {
    become_own_thread();
    os::process_cpus().apply_to(::pthread_self());
  }

  [[nodiscard]] std::unique_ptr<const Shared> make() const {
    return std::make_unique<Shared>(std::make_shared<ThreadPool>(limit_, settle, max_queued_));
  }

  unsigned limit_;
  std::size_t max_queued_;
  std::atomic<const Shared*> latest_;
};

}  // namespace hearth::detail
