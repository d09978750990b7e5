/// @file
/// A bounded pool of connections to one back end.
#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <hearth/deadline.hpp>
#include <hearth/detail/pool_places.hpp>
#include <hearth/options.hpp>
#include <hearth/readiness.hpp>
#include <hearth/result.hpp>
#include <hearth/server.hpp>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace hearth {

/// Limits for a ConnectionPool.
struct ConnectionPoolOptions {
  /// The most connections at once, counting those that are being made or destroyed.
  std::size_t max_connections = 64;

  /// The most callers that may wait while all of those are in use. One more fails at once with
  /// `std::errc::resource_unavailable_try_again`. With 0, nobody waits.
  std::size_t max_waiters = unbounded;

  /// A connection that has lain idle for this long is never lent again. The pool has no fiber of
  /// its own, so it is the next caller that destroys it.
  std::optional<std::chrono::nanoseconds> max_idle_time{};
};

/// What a ConnectionPool holds, and its totals since it was made.
struct ConnectionPoolStats {
  std::size_t open = 0;         ///< connections that are idle or lent out
  std::size_t idle = 0;         ///< connections that are ready to be lent
  std::size_t waiting = 0;      ///< callers that wait for a place
  std::uint64_t refused = 0;    ///< total of callers turned away by `max_waiters`
  std::uint64_t connects = 0;   ///< total of attempts to connect
  std::uint64_t opened = 0;     ///< total of those that succeeded
  std::uint64_t dead = 0;       ///< total of idle connections that failed their check
  std::uint64_t expired = 0;    ///< total of idle connections that passed `max_idle_time`
  std::uint64_t discarded = 0;  ///< total of connections that were taken and not put back
};

/// Lends connections of any movable type to fibers and plain threads, each to one caller at a time.
/// It makes them on demand, lends the most recently used first, and serves waiters in order.
///
/// A connection whose exchange was cut short may still get its reply, which the next caller would
/// take for its own. So the pool destroys each one that is not known to be fit for more, and keeps
/// nothing from a caller that has been cancelled or has passed its deadline.
///
/// Connecting, checking and destroying may all wait. They run on the caller, under no lock, and on
/// many callers at once. Destroying runs under a Shield, so a destructor that waits needs a
/// Deadline of its own. The pool must outlive its calls and its leases.
///
///     hearth::ConnectionPool<hearth::TcpStream> pool{
///         [] { return hearth::TcpStream::connect("127.0.0.1:7000"); },
///         [](hearth::TcpStream& idle) { return hearth::is_quiet(idle.native_handle()); }};
///     hearth::Result<Answer> answer = pool.use([&](hearth::TcpStream& to) { return ask(to); });
template <class T>
class ConnectionPool {
  struct Entry {
    T connection;
    detail::Instant idle_since{};
  };

  // Splicing passes a connection under the spin lock with no allocation, and runs none of T's code.
  using Entries = std::list<Entry>;

 public:
  /// One connection and its place in the pool. Unless put_back() is called, the connection is
  /// destroyed with the lease. One that has ended or was moved from holds nothing.
  class Lease {
   public:
    /// Takes over the connection.
    Lease(Lease&& other) noexcept { swap(other); }

    /// Discards this one's connection, and takes over the other's.
    Lease& operator=(Lease&& other) noexcept {
      Lease{std::move(other)}.swap(*this);
      return *this;
    }

    ~Lease() { discard(); }

    /// @{
    /// The connection. The lease must not have ended.
    T& operator*() noexcept { return held_.front().connection; }
    T* operator->() noexcept { return std::addressof(**this); }
    const T& operator*() const noexcept { return held_.front().connection; }
    const T* operator->() const noexcept { return std::addressof(**this); }
    /// @}

    /// Ends the lease, and vouches that every request on the connection has had its whole reply.
    /// If the caller has been cancelled or has passed its deadline, it is destroyed all the same.
    void put_back() noexcept {
      if (!held_.empty() && uninterrupted()) pool_->shelve(held_);
      discard();
    }

    /// Ends the lease, and destroys the connection.
    void discard() noexcept {
      if (pool_ == nullptr) return;
      pool_->destroy(held_, &ConnectionPoolStats::discarded);
      std::exchange(pool_, nullptr)->places_.give_back();
    }

   private:
    friend ConnectionPool;

    explicit Lease(ConnectionPool& pool) noexcept : pool_{&pool} {}

    void swap(Lease& other) noexcept {
      std::swap(pool_, other.pool_);
      std::swap(was_idle_, other.was_idle_);
      held_.swap(other.held_);
    }

    ConnectionPool* pool_ = nullptr;
    bool was_idle_ = false;
    Entries held_;  // at most one, which is what keeps the pool within its limit
  };

  /// `connect` makes a connection. `is_alive` is asked about an idle one before it is lent, and one
  /// that fails is replaced; is_quiet() does this for a socket, and `nullptr` passes them all.
  /// Throws `std::invalid_argument` for an empty `connect` or a bad option.
  ConnectionPool(std::function<Result<T>()> connect, std::function<bool(T&)> is_alive,
                 const ConnectionPoolOptions& options = {})
      : connect_{std::move(connect)},
        is_alive_{std::move(is_alive)},
        max_idle_time_{options.max_idle_time.value_or(detail::Duration::max())},
        places_{options.max_connections, options.max_waiters} {
    if (!connect_) throw std::invalid_argument{"hearth: a ConnectionPool needs a way to connect"};
    if (options.max_connections == 0) {
      throw std::invalid_argument{
          "hearth: ConnectionPoolOptions::max_connections is 0; choose 1 or more"};
    }
    detail::check_not_negative("ConnectionPoolOptions::max_idle_time", max_idle_time_);
  }

  ConnectionPool(const ConnectionPool&) = delete;
  ConnectionPool& operator=(const ConnectionPool&) = delete;

  ~ConnectionPool() {
    const Shield shield;
    idle_.clear();
  }

  /// Waits for a place, and lends an idle connection or a new one. Fails with `connect`'s error, or
  /// with `std::errc::timed_out`, `operation_canceled` or `resource_unavailable_try_again`. An
  /// exception from `connect` or `is_alive` passes to the caller. No failure costs a place.
  [[nodiscard]] Result<Lease> acquire() {
    if (const std::errc error = places_.take(); error != detail::no_error) return error;
    Lease lease{*this};
    if (const Result<void> filled = fill(lease); !filled) return filled.error();
    return lease;
  }

  /// Calls `call` with a connection, and returns its Result or acquire()'s error. The connection is
  /// put back only if that Result is a success, and no wait inside cooperative() was interrupted.
  /// To keep it after a refusal that the back end sent in full, return the refusal as a value.
  template <std::invocable<T&> Call>
    requires detail::is_result<std::invoke_result_t<Call&, T&>>
  std::invoke_result_t<Call&, T&> use(Call call) {
    return acquire().and_then([&](Lease lease) { return attempt(lease, call); });
  }

  /// The same for a request that is safe to repeat. No check can see a close that is still on its
  /// way, so if `call` fails on a connection that had lain idle, it is made once more on a new one.
  template <std::invocable<T&> Call>
    requires detail::is_result<std::invoke_result_t<Call&, T&>>
  std::invoke_result_t<Call&, T&> use_with_retry(Call call) {
    return acquire().and_then([&](Lease lease) {
      auto result = attempt(lease, call);
      if (result || !lease.was_idle_ || !uninterrupted()) return result;
      destroy(lease.held_, &ConnectionPoolStats::discarded);
      return open(lease).and_then([&] { return attempt(lease, call); });
    });
  }

  /// The figures at about this moment.
  [[nodiscard]] ConnectionPoolStats stats() const noexcept {
    const detail::PoolPlaces::Counts callers = places_.counts();
    const std::lock_guard guard{lock_};
    ConnectionPoolStats now = totals_;
    now.open = now.opened - now.dead - now.expired - now.discarded;
    now.idle = idle_.size();
    now.waiting = callers.waiting;
    now.refused = callers.refused;
    return now;
  }

 private:
  using Total = std::uint64_t ConnectionPoolStats::*;
  enum class Found { nothing, expired, fresh };

  static Result<void> uninterrupted() noexcept { return detail::interruption(); }

  template <class Call>
  static auto attempt(Lease& lease, Call& call) {
    const unsigned cut_short = detail::calls_cut_short();
    auto result = std::invoke(call, *lease);
    if (result && detail::calls_cut_short() == cut_short) lease.put_back();
    return result;
  }

  // A check that talks to the back end fails once the caller is interrupted. Stopping then spares
  // the other idle connections.
  Result<void> fill(Lease& lease) {
    for (;;) {
      if (const Result<void> going = uninterrupted(); !going) return going;
      const Found found = take_idle(lease.held_);
      if (found == Found::nothing) return open(lease);
      if (found == Found::expired) {
        destroy(lease.held_, &ConnectionPoolStats::expired);
      } else if (is_alive_ && !is_alive_(*lease)) {
        destroy(lease.held_, &ConnectionPoolStats::dead);
      } else {
        lease.was_idle_ = true;
        return uninterrupted();
      }
    }
  }

  Result<void> open(Lease& lease) {
    count(&ConnectionPoolStats::connects);
    Result<T> made = connect_();
    if (!made) return made.error();
    lease.held_.push_back(Entry{std::move(made.value())});
    count(&ConnectionPoolStats::opened);
    return uninterrupted();
  }

  // The oldest if it has expired, or else the newest.
  Found take_idle(Entries& into) noexcept {
    const detail::Instant now = detail::current_time();
    const std::lock_guard guard{lock_};
    if (idle_.empty()) return Found::nothing;
    const bool is_expired = now - idle_.front().idle_since >= max_idle_time_;
    into.splice(into.end(), idle_, is_expired ? idle_.begin() : std::prev(idle_.end()));
    return is_expired ? Found::expired : Found::fresh;
  }

  void shelve(Entries& held) noexcept {
    held.front().idle_since = detail::current_time();
    const std::lock_guard guard{lock_};
    idle_.splice(idle_.end(), held);
  }

  // The caller has often been interrupted, which would fail a destructor's blocking() unrun.
  void destroy(Entries& held, Total why) noexcept {
    if (held.empty()) return;
    const Shield shield;
    held.clear();
    count(why);
  }

  void count(Total total) noexcept {
    const std::lock_guard guard{lock_};
    ++(totals_.*total);
  }

  std::function<Result<T>()> connect_;
  std::function<bool(T&)> is_alive_;
  detail::Duration max_idle_time_;
  detail::PoolPlaces places_;
  mutable detail::SpinLock lock_;  // guards the rest
  Entries idle_;                   // oldest first
  ConnectionPoolStats totals_;
};

}  // namespace hearth
