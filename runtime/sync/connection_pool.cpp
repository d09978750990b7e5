// A pool has a fixed number of *places*. Each is free, or is held by a connection, by an attempt to
// make one, or by a caller that is about to begin an attempt.
//
// A connection may take longer to make than a request may last, so an attempt runs apart from the
// caller that began it. That caller waits in one line with those that found no free place. A
// connection that comes free goes to the first in line, and a place to the first that has no
// attempt. Both are handed over directly, so that no newcomer overtakes.
#include <algorithm>
#include <exception>
#include <hearth/connection_pool.hpp>
#include <hearth/event.hpp>
#include <hearth/task.hpp>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "fiber/cancel.hpp"
#include "os/fork_detector.hpp"
#include "sched/inheritance.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {

// NOLINTBEGIN(misc-use-internal-linkage): g++ warns of such types in a class that is not internal

// Tells a failover, which kills every idle connection, from the failures of single requests.
class FailoverDetector {
 public:
  // `oldest` is the connection that has been idle longest, if there is one. Once no suspect is
  // left, nothing could clear the count, so it starts afresh.
  void note_failure(const Pooled* oldest) noexcept {
    if (failures_ == 0 || oldest == nullptr || oldest->idle_stamp > first_failure_) {
      failures_ = 0;
      first_failure_ = next_stamp();
    }
    if (++failures_ < proof) return;
    stale_before_ = first_failure_;
    failures_ = 0;
  }

  void note_success(const Pooled& connection) noexcept {
    if (connection.idle_stamp < first_failure_) failures_ = 0;
  }

  [[nodiscard]] bool is_stale(const Pooled& connection) const noexcept {
    return connection.idle_stamp < stale_before_;
  }

 private:
  // Each costs a request at a failover. With fewer, slow queries would empty a healthy pool.
  static constexpr unsigned proof = 3;

  unsigned failures_ = 0;
  std::uint64_t first_failure_ = 0;  // these two are stamps
  std::uint64_t stale_before_ = 0;
};

// Lets others cancel an attempt to connect, before it begins or while it runs. It may outlive both
// the attempt and the pool.
class Leash {
 public:
  explicit Leash(Instant limit) noexcept : limit_{limit} {}

  // Returns false if it has been pulled already.
  bool attach(Context& runner) noexcept {
    const std::lock_guard guard{lock_};
    runner_ = &runner;
    return !was_pulled_;
  }

  void release() noexcept {
    {
      const std::lock_guard guard{lock_};
      runner_ = nullptr;
    }
    released_.set();
  }

  void pull(Listeners& to_tell) noexcept {
    const std::lock_guard guard{lock_};
    was_pulled_ = true;
    if (runner_ == nullptr) return;
    if (runner_->is_fiber) {
      cancel(static_cast<Fiber&>(*runner_), false, to_tell);
    } else if (runner_->word.cancel()) {
      resume(*runner_);
    }
  }

  // Leaves that to a new fiber or thread. If none can be had, it is pulled at once.
  static void pull_at_limit(const std::shared_ptr<Leash>& leash) noexcept try {
    const auto pull_now = [leash](Leash* /*same*/) {
      Listeners to_tell;
      leash->pull(to_tell);
      tell(to_tell);
    };
    auto watch = [held = std::unique_ptr<Leash, decltype(pull_now)>{leash.get(), pull_now}] {
      static_cast<void>(held->released_.wait_until(held->limit_));
    };
    if (fiber_worker() == nullptr) return std::thread{std::move(watch)}.detach();
    Task<void> task = spawn(std::move(watch));
    excuse_task(*TaskFactory::fiber_of(task));  // so that a lack of stacks goes unreported
    task.detach();
  } catch (const std::exception&) {
    return;
  }

 private:
  Instant limit_;
  Event released_;
  SpinLock lock_;  // guards the rest
  Context* runner_ = nullptr;
  bool was_pulled_ = false;
};

// NOLINTEND(misc-use-internal-linkage)

class PoolCore::State {
 public:
  State(Connect connect, Check is_alive, const ConnectionPoolOptions& options)
      : connect_{std::move(connect)},
        is_alive_{std::move(is_alive)},
        max_waiters_{options.max_waiters},
        max_idle_time_{options.max_idle_time.value_or(Duration::max())},
        max_connect_time_{options.max_connect_time},
        free_places_{options.max_connections} {
    if (!connect_) throw std::invalid_argument{"hearth: a ConnectionPool needs a way to connect"};
    if (options.max_connections == 0) {
      throw std::invalid_argument{
          "hearth: ConnectionPoolOptions::max_connections is 0; choose 1 or more"};
    }
    check_not_negative("ConnectionPoolOptions::max_idle_time", max_idle_time_);
    check_not_negative("ConnectionPoolOptions::max_connect_time", max_connect_time_);
  }

  // A check that talks to the back end fails once the caller is interrupted. Stopping then spares
  // the other idle connections.
  Result<Connection> acquire(Connection failed) {
    Caller self{*this};
    if (failed) {
      self.wants_new = self.has_place = true;
      reject(std::move(failed), &ConnectionPoolStats::discarded);
    }
    for (;;) {
      obtain(self);
      if (self.leash) Leash::pull_at_limit(std::exchange(self.leash, nullptr));
      if (self.exception) std::rethrow_exception(self.exception);
      if (self.error) return self.error;
      if (Connection fit = examine(self)) return fit;
    }
  }

  void put_back(Connection connection) noexcept {
    if (interruption() != no_error || was_cut_short_since(connection->lent_stamp))
      return discard(std::move(connection));
    const Instant now = current_time();
    Wakeups wakeups;
    const std::lock_guard guard{lock_};
    if (std::exchange(connection->is_reused, true)) failover_.note_success(*connection);
    offer(std::move(connection), now, wakeups);
  }

  void discard(Connection connection) noexcept {
    reject(std::move(connection), &ConnectionPoolStats::discarded);
    Wakeups wakeups;
    const std::lock_guard guard{lock_};
    free_place(wakeups);
  }

  // Returns false if attempts are left that cannot be waited for. In exit() the caller may be one
  // of them, and a forked child does not have those of its parent.
  bool close() noexcept {
    const Shield shield;
    if (!fork_detector_.has_forked() && !is_overtaken_by_exit(was_made_in_exit_)) {
      cancel_attempts();
      static_cast<void>(unfinished_.wait());
    }
    while (const Connection idle = take_any_idle()) {
    }
    return unfinished_.count() == 0;
  }

  [[nodiscard]] ConnectionPoolStats stats() const noexcept {
    const std::lock_guard guard{lock_};
    ConnectionPoolStats now = stats_;
    now.open = now.opened - now.dead - now.expired - now.discarded;
    return now;
  }

 private:
  using Total = std::uint64_t ConnectionPoolStats::*;
  struct Attempt;

  // One call of acquire(). While it is in line, the pool's lock guards it.
  struct Caller {
    explicit Caller(State& from) noexcept : pool{from} {}
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller() { pool.pass_on(*this); }

    [[nodiscard]] bool needs_place() const noexcept { return !has_place && attempt == nullptr; }

    [[nodiscard]] bool would_take(const Pooled& connection) const noexcept {
      if (connects_itself && attempt != nullptr) return false;
      return !wants_new || !connection.is_reused;
    }

    State& pool;
    ListLink<Caller> link;
    Waiter* waiter = nullptr;  // while it is blocked
    Attempt* attempt = nullptr;
    std::shared_ptr<Leash> leash;  // of its attempt, if that may pass max_connect_time for its sake
    // A runtime's end cancels any other fiber, but must not reach through a Shield.
    bool connects_itself = current_context().is_fiber && current_context().shielded;
    bool has_place = false;  // an empty one
    bool wants_new = false;
    Connection handed;
    Total unfit = nullptr;  // why that must not be lent, if it must not
    std::error_code error;
    std::exception_ptr exception;
  };

  // Its fiber or thread owns it. Its end reports what came of it, even if it never ran.
  struct Attempt {
    explicit Attempt(State& of)
        : pool{of},
          deadline{later_by(current_time(), of.max_connect_time_)},
          leash{std::make_shared<Leash>(deadline)} {
      pool.unfinished_.add();
    }
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt() { pool.conclude(*this); }

    State& pool;
    ListLink<Attempt> link;
    Caller* caller = nullptr;  // while that waits for it
    Instant deadline;
    std::shared_ptr<Leash> leash;
    Connection made;
    std::error_code error = std::make_error_code(std::errc::resource_unavailable_try_again);
    std::exception_ptr exception;
  };

  // Leaves the caller with a connection, an error or an exception.
  void obtain(Caller& self) noexcept {
    const GiveWayAfter fairness;
    self.error = Result<void>{interruption()}.error();
    if (self.error || !join_line(self)) return;
    std::unique_lock guard{lock_};
    while (line_.contains(self)) {
      if (const std::errc error = interruption(); error != no_error) {
        self.error = std::make_error_code(error);
        leave_line(self);
      } else if (self.has_place) {
        begin_attempt(self, guard);
      } else {
        Waiter waiter;
        self.waiter = &waiter;
        guard.unlock();
        static_cast<void>(block(Awaiting::semaphore, waiter, Interrupt::cancel_or_deadline));
        guard.lock();
        self.waiter = nullptr;
      }
    }
    if (!self.error) self.error = Result<void>{interruption()}.error();
  }

  // Returns false if the caller is served or refused instead. One that comes with a place has had
  // its turn, and was given a connection that is of no use.
  bool join_line(Caller& self) noexcept {
    const Instant now = current_time();
    Wakeups wakeups;
    const std::lock_guard guard{lock_};
    if (!idle_.empty() && !self.wants_new) {
      take_idle(self, now);
      if (std::exchange(self.has_place, false)) free_place(wakeups);
      return false;
    }
    if (self.has_place) {
      line_.push_front(self);
      return true;
    }
    if (free_places_ > 0) {
      --free_places_;
      self.has_place = true;
    } else if (stats_.waiting < max_waiters_) {
      ++stats_.waiting;
    } else {
      ++stats_.refused;
      self.error = std::make_error_code(std::errc::resource_unavailable_try_again);
      return false;
    }
    line_.push_back(self);
    return true;
  }

  // Returns the caller's connection if it is fit to lend. If not, the caller is left its place.
  Connection examine(Caller& self) {
    Connection connection = std::move(self.handed);
    connection->lent_stamp = next_stamp();
    self.has_place = true;
    if (const Total why = std::exchange(self.unfit, nullptr)) {
      destroy(std::move(connection), why);
      return nullptr;
    }
    if (connection->is_reused && is_alive_ && !passes_check(connection)) {
      reject(std::move(connection), &ConnectionPoolStats::dead);
      return nullptr;
    }
    self.has_place = false;
    return connection;
  }

  bool passes_check(Connection& connection) {
    try {
      return is_alive_(*connection) && interruption() == no_error &&
             !was_cut_short_since(connection->lent_stamp);
    } catch (...) {
      reject(std::move(connection), &ConnectionPoolStats::discarded);
      throw;
    }
  }

  // What a caller was handed and did not use goes to the next.
  void pass_on(Caller& self) noexcept {
    if (!self.has_place && !self.handed) return;
    const Instant now = current_time();
    Wakeups wakeups;
    const std::lock_guard guard{lock_};
    if (self.has_place) free_place(wakeups);
    if (self.handed) offer(std::move(self.handed), now, wakeups);
  }

  // The caller is in line, and has a place. The lock is released meanwhile.
  void begin_attempt(Caller& self, std::unique_lock<SpinLock>& guard) noexcept {
    guard.unlock();
    try {
      if (auto attempt = std::make_unique<Attempt>(*this); enrol(*attempt, self))
        self.connects_itself ? run(*attempt) : launch(std::move(attempt));
      guard.lock();
    } catch (const std::exception&) {
      guard.lock();
      if (!self.has_place) return;  // the attempt has reported its own failure
      self.error = std::make_error_code(std::errc::not_enough_memory);
      leave_line(self);
    }
  }

  // Gives the attempt its caller's place, unless that caller has just been served.
  bool enrol(Attempt& attempt, Caller& self) noexcept {
    const Instant callers_deadline = Deadline::current().value_or(never);
    const std::lock_guard guard{lock_};
    if (!std::exchange(self.has_place, false)) return false;
    if (self.connects_itself || callers_deadline > attempt.deadline) {
      attempt.deadline = callers_deadline;
      self.leash = attempt.leash;
    }
    self.attempt = &attempt;
    attempt.caller = &self;
    attempts_.push_back(attempt);
    ++stats_.connects;
    return true;
  }

  void launch(std::unique_ptr<Attempt> attempt) {
    const Worker* worker = fiber_worker();
    if (worker == nullptr) {
      Inheritance inheritance = copy_inheritance();
      inheritance.callers_deadline = never;
      std::thread{[this, own = std::move(attempt), inheritance]() mutable {
        become_own_thread();
        const InheritanceGuard inherited{std::move(inheritance)};
        run(*own);
      }}.detach();
      return;
    }
    const Fiber& caller = *worker->running();
    Task<void> task =
        spawn({.stack_size = bytes_of(caller.stack_class), .priority = caller.priority},
              [this, own = std::move(attempt)] { run(*own); });
    excuse_task(*TaskFactory::fiber_of(task));  // if it gets no stack, the attempt reports that
    task.detach();
  }

  // A `connect` may get over a timeout of its own, by trying another address. One that was cut
  // short by the attempt's end may have left its greeting unanswered.
  void run(Attempt& attempt) noexcept {
    Context& self = current_context();
    self.deadline = attempt.deadline;
    if (!attempt.leash->attach(self)) return;
    const std::uint64_t began = next_stamp();
    try {
      Result<Connection> made = connect_();
      attempt.error = made.error();
      if (!made) return;
      if (was_cut_short_since(began)) attempt.error = Result<void>{interruption()}.error();
      const Shield shield;
      Connection connection = std::move(made.value());
      if (!attempt.error) attempt.made = std::move(connection);
    } catch (...) {
      attempt.exception = std::current_exception();
    }
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): done() follows an add()
  void conclude(Attempt& attempt) noexcept {
    attempt.leash->release();
    {
      const Instant now = current_time();
      Wakeups wakeups;
      const std::lock_guard guard{lock_};
      if (attempts_.contains(attempt)) deliver(attempt, now, wakeups);
    }
    unfinished_.done();  // from here on the pool may be gone
  }

  void cancel_attempts() noexcept {
    Listeners to_tell;
    {
      const std::lock_guard guard{lock_};
      for (Attempt* each = attempts_.front(); each != nullptr; each = Attempts::after(*each))
        each->leash->pull(to_tell);
    }
    tell(to_tell);
  }

  // For a connection on which a call or a check has failed. The caller keeps its place.
  void reject(Connection connection, Total why) noexcept {
    // A holder that was cancelled, such as the loser of a race, says nothing of the back end.
    if (connection->is_reused && !current_context().word.is_cancelled()) {
      const std::lock_guard guard{lock_};
      if (!failover_.is_stale(*connection)) failover_.note_failure(idle_.front());
    }
    destroy(std::move(connection), why);
  }

  // The caller has often been interrupted, which would fail a destructor's blocking() unrun.
  void destroy(Connection connection, Total why) noexcept {
    const Shield shield;
    const RoutineTimeouts goodbyes;
    connection.reset();
    const std::lock_guard guard{lock_};
    ++(stats_.*why);
  }

  Connection take_any_idle() noexcept {
    const std::lock_guard guard{lock_};
    return idle_.empty() ? nullptr : unshelve(*idle_.front());
  }

  // The rest are called under the lock.

  // The oldest if it has to go, or else the newest.
  void take_idle(Caller& self, Instant now) noexcept {
    Pooled& oldest = *idle_.front();
    if (now - oldest.idle_since >= max_idle_time_) {
      self.unfit = &ConnectionPoolStats::expired;
    } else if (failover_.is_stale(oldest)) {
      self.unfit = &ConnectionPoolStats::dead;
    }
    self.handed = unshelve(self.unfit != nullptr ? oldest : *idle_.back());
  }

  Connection unshelve(Pooled& connection) noexcept {
    idle_.remove(connection);
    --stats_.idle;
    return Connection{&connection};
  }

  template <class Test>
  Caller* first_in_line(Test test) const noexcept {
    Caller* caller = line_.front();
    while (caller != nullptr && !test(*caller)) caller = Line::after(*caller);
    return caller;
  }

  // Its attempt goes on without it.
  void leave_line(Caller& caller) noexcept {
    if (caller.needs_place()) --stats_.waiting;
    if (Attempt* attempt = std::exchange(caller.attempt, nullptr)) attempt->caller = nullptr;
    line_.remove(caller);
  }

  // A caller whose wait has ended otherwise is about to take the lock, and will see the news then.
  static void rouse(Caller& caller, Wakeups& wakeups) noexcept {
    if (Waiter* waiter = std::exchange(caller.waiter, nullptr)) wakeups.claim(*waiter);
  }

  void offer(Connection connection, Instant now, Wakeups& wakeups) noexcept {
    connection->idle_since = now;
    connection->idle_stamp = next_stamp();
    Caller* next = first_in_line([&](const Caller& each) { return each.would_take(*connection); });
    if (next == nullptr) {
      connection->is_reused = true;
      idle_.push_back(*connection.release());
      ++stats_.idle;
      return;
    }
    leave_line(*next);
    next->handed = std::move(connection);
    if (std::exchange(next->has_place, false)) free_place(wakeups);
    rouse(*next, wakeups);
  }

  void free_place(Wakeups& wakeups) noexcept {
    Caller* next = stats_.waiting != 0 ? first_in_line(std::mem_fn(&Caller::needs_place)) : nullptr;
    if (next == nullptr) {
      ++free_places_;
      return;
    }
    --stats_.waiting;
    next->has_place = true;
    rouse(*next, wakeups);
  }

  void deliver(Attempt& attempt, Instant now, Wakeups& wakeups) noexcept {
    attempts_.remove(attempt);
    const bool has_succeeded = attempt.made != nullptr;
    if (has_succeeded) ++stats_.opened;
    if (Caller* caller = attempt.caller) {
      leave_line(*caller);
      caller->leash = nullptr;
      caller->handed = std::move(attempt.made);
      caller->error = attempt.error;
      caller->exception = std::exchange(attempt.exception, nullptr);
      rouse(*caller, wakeups);
    } else if (has_succeeded) {
      offer(std::move(attempt.made), now, wakeups);
    }
    if (!has_succeeded) free_place(wakeups);
  }

  using Line = List<Caller, OwnLink>;
  using Attempts = List<Attempt, OwnLink>;

  Connect connect_;
  Check is_alive_;
  std::size_t max_waiters_;
  Duration max_idle_time_;
  Duration max_connect_time_;
  os::ForkDetector fork_detector_;
  bool was_made_in_exit_ = current_context().lineage.is_exiting;
  WaitGroup unfinished_;  // counts every Attempt that exists

  mutable SpinLock lock_;  // guards the rest
  std::size_t free_places_;
  List<Pooled, OwnLink> idle_;  // which it owns, oldest first
  Line line_;
  Attempts attempts_;  // that hold a place
  FailoverDetector failover_;
  ConnectionPoolStats stats_;
};

PoolCore::PoolCore(Connect connect, Check is_alive, const ConnectionPoolOptions& options)
    : state_{std::make_unique<State>(std::move(connect), std::move(is_alive), options)} {}

PoolCore::~PoolCore() {
  if (state_->close()) return;
  [[maybe_unused]] const State* left_to_its_attempts = state_.release();
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

Result<PoolCore::Connection> PoolCore::acquire(Connection failed) {
  return state_->acquire(std::move(failed));
}

void PoolCore::put_back(Connection connection) noexcept { state_->put_back(std::move(connection)); }

void PoolCore::discard(Connection connection) noexcept { state_->discard(std::move(connection)); }

ConnectionPoolStats PoolCore::stats() const noexcept { return state_->stats(); }

}  // namespace hearth::detail
