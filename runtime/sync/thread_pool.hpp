// Threads for code that blocks: started on demand up to a limit, and ended when idle.
//
// A call needs a *place* to execute in, and it may wait for a fiber whose own call is queued. While
// it is in one of hearth's waits, it therefore lends its place to one of its *descendants*, the
// calls of fibers that it started, even by way of other pools. That one may lend it on, so the
// calls that share a place form a *chain*.
//
// A limit that the program chose is *strict*, since it may protect a driver: there are no more
// chains than that, and one call of each executes at a time. The default limit only saves
// resources, which is not worth a deadlock. Under it a call that waits frees its place for any
// other, and goes on without one.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <hearth/detail/inheritance.hpp>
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
#include "os/fork_detector.hpp"

namespace hearth::detail {

// Its threads share its ownership, since one may still be in a call when its owner ends.
class ThreadPool : public std::enable_shared_from_this<ThreadPool> {
 public:
  using Clock = std::chrono::steady_clock;

  struct Call {
    std::function<void()> work;
    Event done;
    Inheritance inheritance;   // that it runs with
    os::FloatMode mode;        // likewise
    std::uint64_t number = 0;  // by which its descendants know it, if it can have any
    std::uint64_t origin = 0;  // the number of the nearest call that it descends from, or zero
    std::uint64_t root = 0;    // that of the farthest, which stands in once the nearest has ended
    // The rest is the pool's.
    enum class State : std::uint8_t { queued, running, abandoned, over } state = State::queued;
    enum class Activity : std::uint8_t { executing, waiting, resuming } activity{};
    std::list<std::shared_ptr<Call>>::iterator position;  // while it is queued
    Call* ancestor = nullptr;                             // likewise, if that is running
    ListLink<Call> link;  // among that one's descendants, and then among the running
    List<Call, OwnLink> descendants;
    Call* lender = nullptr;  // its neighbours in a chain
    Call* borrower = nullptr;
    Clock::time_point queued_at;
  };

  // With no `limit`, it has the default one. `settle_thread` runs first on each new thread.
  ThreadPool(std::optional<unsigned> limit, std::function<void()> settle_thread,
             std::size_t max_queued = unbounded) noexcept;

  // Makes a call a descendant of those in its inheritance, and the ancestor of what inherits that.
  void trace_descent(Call& call) const;

  // Whether it was made before a fork, in which case only stats() may be called.
  [[nodiscard]] bool is_inherited() const noexcept { return fork_detector_.has_forked(); }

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
  using Queue = std::list<std::shared_ptr<Call>>;

  template <class Test>
  Call* find_running(Test test) const noexcept;
  [[nodiscard]] bool can_lend(const Call& call) const noexcept;
  [[nodiscard]] unsigned free_places() const noexcept;
  [[nodiscard]] bool has_room_for(const Call& call) const noexcept;
  void find_ancestor(Call& call) noexcept;
  void leave_ancestor(Call& call) noexcept;
  void pause(Call& call) noexcept;
  void resume(Call& call) noexcept;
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

  os::ForkDetector fork_detector_;
  std::uint64_t origin_key_;  // these two are its own in Inheritance::origins
  std::uint64_t root_key_;
  bool is_strict_;
  unsigned limit_;
  std::size_t max_queued_;
  std::function<void()> settle_thread_;

  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable place_left_;
  std::condition_variable thread_ended_;
  Queue queue_;
  std::thread last_ended_;  // each thread that ends joins the one before
  std::list<std::thread> threads_;
  Calls running_;
  unsigned busy_ = 0;  // how many those are
  unsigned chains_ = 0;
  unsigned waiting_ = 0;
  unsigned resuming_ = 0;
  unsigned abandoned_ = 0;
  std::size_t descendants_ = 0;  // of all of them
  BlockingStats totals_;
  bool stopping_ = false;
  bool has_owner_ = true;  // to join its threads
};

// Each kind of call has a pool, so that none waits behind another's.
enum class PoolKind : std::uint8_t { users, file, lookup, clean_up };

class BlockingPools {
 public:
  BlockingPools(std::optional<unsigned> users_limit, const std::function<void()>& settle_thread);

  ThreadPool& operator[](PoolKind kind) const noexcept {
    return *pools_[static_cast<unsigned>(kind)];
  }

  void stop() const noexcept {
    for (const auto& pool : pools_) pool->stop();
  }

 private:
  std::array<std::shared_ptr<ThreadPool>, 4> pools_;
};

}  // namespace hearth::detail
