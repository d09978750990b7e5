// Threads for code that blocks: started on demand up to a limit, and ended when idle.
//
// A call may wait for a fiber whose own call is queued, so a strict limit could deadlock. While a
// call is in one of hearth's waits, it therefore lends its place to its *descendants*, the calls of
// fibers that it started. Any other dependence shows only as a *standstill*, in which every call
// may be waiting for a queued one. If that lasts, the likeliest of those runs beyond the limit.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <hearth/detail/list.hpp>
#include <hearth/event.hpp>
#include <hearth/result.hpp>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "os/float_mode.hpp"

namespace hearth::detail {

// Its threads share its ownership, since one may still be in an abandoned call when the runtime
// ends.
class BlockingPool : public std::enable_shared_from_this<BlockingPool> {
 public:
  struct Call {
    std::function<void()> work;
    Event done;
    std::size_t kind = 0;  // of the fiber that makes it
    // The rest is the pool's.
    enum class State : std::uint8_t { queued, running, abandoned, over } state = State::queued;
    std::list<std::shared_ptr<Call>>::iterator place;  // while it is queued
    Call* ancestor = nullptr;                          // likewise, if that is running
    ListLink<Call> link;  // among that one's descendants, and then among the running
    List<Call, OwnLink> descendants;
    Call* lender = nullptr;  // these two point at each other while both run
    Call* borrower = nullptr;
    unsigned number = 0;
    bool is_waiting = false;
    bool is_extra = false;  // it broke a standstill
  };

  // `settle_thread` runs first on each new thread.
  BlockingPool(unsigned limit, std::function<void()> settle_thread) noexcept
      : limit_{limit}, settle_thread_{std::move(settle_thread)} {}

  // `origin` is the caller's Lineage::origin. Fails only if there is no thread and none can be
  // started.
  Result<void> submit(const std::shared_ptr<Call>& call, unsigned origin = 0);

  // Returns whether the caller may stop waiting: the call had not started, or it may be abandoned.
  bool give_up(Call& call, bool abandonable) noexcept;

  // Ends the threads. It does not wait for abandoned calls, and no others may be left.
  void stop() noexcept;

  [[nodiscard]] unsigned threads() const noexcept;

 private:
  class WaitReporter;
  using Clock = std::chrono::steady_clock;
  using Calls = List<Call, OwnLink>;

  static constexpr Clock::duration least_patience = std::chrono::milliseconds{1};
  static constexpr Clock::duration most_patience = std::chrono::milliseconds{500};

  template <class Test>
  Call* find_running(Test test) const noexcept;
  [[nodiscard]] bool is_at_standstill() const noexcept;
  [[nodiscard]] Call& likeliest_awaited() const noexcept;
  void call_thread();
  std::shared_ptr<Call> dequeue(Call& call) noexcept;
  std::shared_ptr<Call> begin(Call& call, Call* lender) noexcept;
  std::shared_ptr<Call> next_call(std::unique_lock<std::mutex>& lock) noexcept;
  void end(Call& call) noexcept;
  void serve() noexcept;
  void retire(std::unique_lock<std::mutex>& lock) noexcept;

  os::FloatMode first_mode_;
  unsigned limit_;
  std::function<void()> settle_thread_;

  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable thread_ended_;
  std::list<std::shared_ptr<Call>> queue_;
  std::thread last_ended_;  // each thread that ends joins the one before
  std::list<std::thread> threads_;
  Calls running_;
  unsigned busy_ = 0;  // how many those are
  unsigned abandoned_ = 0;
  unsigned last_number_ = 0;
  std::size_t descendants_ = 0;               // of all of them
  Clock::time_point moved_at_;                // when a call last began or ended
  Clock::time_point extra_ended_at_;          // one beyond the limit
  Clock::duration patience_ = most_patience;  // with a standstill
  bool stopping_ = false;
};

// Each kind of call has a pool, so that none waits behind another's.
enum class Errand : std::uint8_t { users, file, lookup, clean_up };

class BlockingPools {
 public:
  BlockingPools(unsigned users_limit, const std::function<void()>& settle_thread);

  BlockingPool& operator[](Errand errand) const noexcept {
    return *pools_[static_cast<unsigned>(errand)];
  }

  void stop() const noexcept {
    for (const auto& pool : pools_) pool->stop();
  }

 private:
  std::array<std::shared_ptr<BlockingPool>, 4> pools_;
};

// As run_blocking(), which is for Errand::users.
Result<void> run_in_pool(Errand errand, std::function<void()> work, bool abandonable = false);

}  // namespace hearth::detail
