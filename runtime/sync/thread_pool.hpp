// Threads for code that blocks: started on demand up to a limit, and ended when idle.
//
// A call may wait for a fiber whose own call is queued, so a strict limit could deadlock. While a
// call is in one of hearth's waits, it therefore lends its place to its *descendants*, the calls of
// fibers that it started, even by way of other pools. Any other dependence shows only as a
// *standstill*, in which every call may be waiting for a queued one. If that lasts, the likeliest
// of those runs beyond the limit.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <hearth/detail/heritage.hpp>
#include <hearth/detail/list.hpp>
#include <hearth/event.hpp>
#include <hearth/options.hpp>
#include <hearth/result.hpp>
#include <hearth/stats.hpp>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "os/float_mode.hpp"
#include "os/generation.hpp"

namespace hearth::detail {

// Its threads share its ownership, since one may still be in a call when its owner ends.
class ThreadPool : public std::enable_shared_from_this<ThreadPool> {
 public:
  using Clock = std::chrono::steady_clock;

  struct Call {
    std::function<void()> work;
    Event done;
    Heritage heritage;            // that it runs with
    std::size_t kind = SIZE_MAX;  // of the fiber that makes it, if one does
    std::uint64_t number = 0;     // by which its descendants know it, if it can have any
    std::uint64_t origin = 0;     // the number of the call that it descends from, or zero
    // The rest is the pool's.
    enum class State : std::uint8_t { queued, running, abandoned, over } state = State::queued;
    std::list<std::shared_ptr<Call>>::iterator place;  // while it is queued
    Call* ancestor = nullptr;                          // likewise, if that is running
    ListLink<Call> link;  // among that one's descendants, and then among the running
    List<Call, OwnLink> descendants;
    Call* lender = nullptr;  // these two point at each other while both run
    Call* borrower = nullptr;
    Clock::time_point queued_at;
    bool is_waiting = false;
    bool is_extra = false;  // it broke a standstill
  };

  // `settle_thread` runs first on each new thread.
  ThreadPool(unsigned limit, std::function<void()> settle_thread,
             std::size_t max_queued = unbounded) noexcept;

  // Its own in Heritage::origins.
  [[nodiscard]] std::uint64_t key() const noexcept { return key_; }

  // Whether it was made before a fork, in which case only stats() may be called.
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != os::generation(); }

  enum class Prospect : bool { waits_its_turn, has_a_thread };

  // Fails if the queue is full, or if there is no thread and none can be started.
  Result<Prospect> submit(const std::shared_ptr<Call>& call);

  // For a caller that waits its turn, now and then. The thread that it needs may have failed to
  // start, while all the others wait for this very call. Returns whether it is still queued.
  bool remind(const Call& call) noexcept;

  // Returns whether the caller may stop waiting: the call had not started, or it may be abandoned.
  bool give_up(Call& call, bool abandonable) noexcept;

  // Ends the threads. It does not wait for abandoned calls, and no others may be left.
  void stop() noexcept;

  // The same, but calls may be left. It then waits for nothing, and the threads end after them.
  void let_go() noexcept;

  [[nodiscard]] BlockingStats stats() const noexcept;

 private:
  class WaitReporter;  // NOLINT(cppcoreguidelines-virtual-class-destructor): it lives on the stack
  using Calls = List<Call, OwnLink>;

  static constexpr Clock::duration least_patience = std::chrono::milliseconds{1};
  static constexpr Clock::duration most_patience = std::chrono::milliseconds{500};

  template <class Test>
  Call* find_running(Test test) const noexcept;
  [[nodiscard]] bool is_at_standstill() const noexcept;
  [[nodiscard]] Call& likeliest_awaited() const noexcept;
  [[nodiscard]] unsigned free_places() const noexcept;
  [[nodiscard]] bool has_room_for(const Call& call) const noexcept;
  void time_standstill() noexcept;
  void note_progress() noexcept;
  void call_thread();
  std::error_code try_call_thread() noexcept;
  std::shared_ptr<Call> dequeue(Call& call) noexcept;
  std::shared_ptr<Call> begin(Call& call, Call* lender) noexcept;
  std::shared_ptr<Call> next_call(std::unique_lock<std::mutex>& lock) noexcept;
  void end(Call& call) noexcept;
  void run(Call& call) noexcept;
  void serve() noexcept;
  void retire(std::unique_lock<std::mutex>& lock) noexcept;
  void stop(std::unique_lock<std::mutex>& lock, bool waits) noexcept;

  os::FloatMode first_mode_;
  unsigned generation_ = os::generation();
  std::uint64_t key_;
  unsigned limit_;
  std::size_t max_queued_;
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
  std::size_t descendants_ = 0;  // of all of them
  Clock::duration stood_for_{};  // in earlier standstills, since a call last began or ended
  std::optional<Clock::time_point> standing_since_;  // in this one
  Clock::time_point extra_ended_at_;                 // one beyond the limit
  Clock::duration patience_ = most_patience;         // with a standstill
  BlockingStats totals_;
  bool stopping_ = false;
  bool has_owner_ = true;  // to join its threads
};

// Each kind of call has a pool, so that none waits behind another's.
enum class Errand : std::uint8_t { users, file, lookup, clean_up };

class BlockingPools {
 public:
  BlockingPools(std::optional<unsigned> users_limit, const std::function<void()>& settle_thread);

  ThreadPool& operator[](Errand errand) const noexcept {
    return *pools_[static_cast<unsigned>(errand)];
  }

  void stop() const noexcept {
    for (const auto& pool : pools_) pool->stop();
  }

 private:
  std::array<std::shared_ptr<ThreadPool>, 4> pools_;
};

}  // namespace hearth::detail
