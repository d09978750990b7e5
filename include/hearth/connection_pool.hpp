/// @file
/// A bounded pool of connections to one back end.
#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <hearth/deadline.hpp>
#include <hearth/detail/list.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/options.hpp>
#include <hearth/readiness.hpp>
#include <hearth/result.hpp>
#include <hearth/server.hpp>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace hearth {

/// Limits for a ConnectionPool.
struct ConnectionPoolOptions {
  /// The most connections at once, counting those that are being made or destroyed.
  std::size_t max_connections = 64;

  /// The most callers that may wait while all of those are in use. One more fails at once with
  /// `std::errc::resource_unavailable_try_again`. A caller for which a connection is being made
  /// does not count.
  std::size_t max_waiters = unbounded;

  /// A connection that has lain idle for this long is never lent again. The pool has no fiber of
  /// its own, so it is the next caller that destroys it.
  std::optional<std::chrono::nanoseconds> max_idle_time{};

  /// How long an attempt to connect may take, though the deadline of the caller that began it comes
  /// sooner. It may take longer only while that caller still waits for it. Once the caller has
  /// left, an attempt that is older than this is cancelled.
  std::chrono::nanoseconds max_connect_time = std::chrono::seconds{10};
};

/// What a ConnectionPool holds, and its totals since it was made.
struct ConnectionPoolStats {
  std::size_t open = 0;         ///< connections that are idle or lent out
  std::size_t idle = 0;         ///< connections that are ready to be lent
  std::size_t waiting = 0;      ///< callers that wait for a place
  std::uint64_t refused = 0;    ///< total of callers turned away by `max_waiters`
  std::uint64_t connects = 0;   ///< total of attempts to connect
  std::uint64_t opened = 0;     ///< total of those that succeeded
  std::uint64_t dead = 0;       ///< total of idle connections that failed a check or were stale
  std::uint64_t expired = 0;    ///< total of idle connections that passed `max_idle_time`
  std::uint64_t discarded = 0;  ///< total of connections that were taken and not put back
};

namespace detail {

// What a pool knows of a connection, whatever its type.
struct Pooled {
  Pooled() = default;
  Pooled(const Pooled&) = delete;
  Pooled& operator=(const Pooled&) = delete;
  virtual ~Pooled() = default;

  ListLink<Pooled> link;
  Instant idle_since{};
  std::uint64_t idle_stamp = 0;  // the same moment, as a stamp
  std::uint64_t lent_stamp = 0;
  bool is_reused = false;  // it has been put back or has lain idle
};

// A ConnectionPool without the type. Whoever holds a connection holds its place too.
class PoolCore {
 public:
  using Connection = std::unique_ptr<Pooled>;
  using Connect = std::function<Result<Connection>()>;
  using Check = std::function<bool(Pooled&)>;

  PoolCore(Connect connect, Check is_alive, const ConnectionPoolOptions& options);
  PoolCore(const PoolCore&) = delete;
  PoolCore& operator=(const PoolCore&) = delete;
  ~PoolCore();

  // Given a connection that has failed, it makes a new one in that one's place.
  Result<Connection> acquire(Connection failed = nullptr);

  void put_back(Connection connection) noexcept;
  void discard(Connection connection) noexcept;
  [[nodiscard]] ConnectionPoolStats stats() const noexcept;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// Lends connections of any movable type to fibers and plain threads, each to one caller at a time.
/// It makes them on demand, lends the most recently used first, and serves waiters in order.
///
/// A connection whose exchange was cut short may still get its reply, which the next caller would
/// take for its own. So the pool destroys one if a deadline, a time limit or a cancellation ended
/// any wait of its holder's, or if that holder has been cancelled or has passed its deadline.
/// The holder's waits include those of its blocking calls, and of tasks and scopes that it joined.
///
/// `connect` runs on a fiber of its own, or on a thread if a plain thread called, and sees the
/// caller's Inherited values. The caller takes that connection or one that comes free sooner. The
/// pool keeps the new one even if the caller has left, so `connect` must not refer to a request.
/// A fiber under a Shield runs `connect` itself, within its own deadline, so that it can connect
/// while its runtime ends.
///
/// When a back end fails over, every idle connection may be dead without a sign. After three
/// failures on reused connections, the pool therefore takes all that have been idle since before
/// the first for stale, and destroys them. A success on one of those starts the count afresh.
///
/// Connecting, checking and destroying may all wait. They run under no lock, and many at once.
/// Destroying runs under a Shield, so a destructor that waits needs a Deadline of its own. The pool
/// must outlive its calls and its leases, and what `connect` uses must outlive the pool.
///
///     hearth::ConnectionPool<hearth::TcpStream> pool{
///         [] { return hearth::TcpStream::connect("127.0.0.1:7000"); },
///         [](hearth::TcpStream& idle) { return hearth::is_quiet(idle.native_handle()); }};
///     hearth::Result<Answer> answer = pool.use([&](hearth::TcpStream& to) { return ask(to); });
template <class T>
class ConnectionPool {
  using Connection = detail::PoolCore::Connection;

  struct Entry final : detail::Pooled {
    explicit Entry(T&& made) : connection(std::move(made)) {}
    T connection;
  };

  static T& open_up(detail::Pooled& entry) noexcept {
    return static_cast<Entry&>(entry).connection;
  }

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
    T& operator*() noexcept { return open_up(*held_); }
    T* operator->() noexcept { return std::addressof(**this); }
    const T& operator*() const noexcept { return open_up(*held_); }
    const T* operator->() const noexcept { return std::addressof(**this); }
    /// @}

    /// Ends the lease, and vouches that every request on the connection has had its whole reply.
    /// It is destroyed all the same if one of the caller's waits has been cut short since it was
    /// lent, or if the caller has been cancelled or has passed its deadline.
    void put_back() noexcept {
      if (held_) pool_->put_back(std::move(held_));
    }

    /// Ends the lease, and destroys the connection.
    void discard() noexcept {
      if (held_) pool_->discard(std::move(held_));
    }

   private:
    friend ConnectionPool;

    Lease(detail::PoolCore& pool, Connection held) noexcept
        : pool_{&pool}, held_{std::move(held)} {}

    void swap(Lease& other) noexcept {
      std::swap(pool_, other.pool_);
      held_.swap(other.held_);
    }

    detail::PoolCore* pool_ = nullptr;
    Connection held_;
  };

  /// `connect` makes a connection. `is_alive` is asked about an idle one before it is lent, and one
  /// that fails is replaced; is_quiet() does this for a socket, and `nullptr` passes them all.
  /// Throws `std::invalid_argument` for an empty `connect` or a bad option.
  ConnectionPool(std::function<Result<T>()> connect, std::function<bool(T&)> is_alive,
                 const ConnectionPoolOptions& options = {})
      : core_{erase_connect(std::move(connect)), erase_check(std::move(is_alive)), options} {}

  ConnectionPool(const ConnectionPool&) = delete;
  ConnectionPool& operator=(const ConnectionPool&) = delete;

  /// Cancels the attempts to connect that are under way, and waits for them.
  ~ConnectionPool() = default;

  /// Lends an idle connection, or waits for a new one or for one to come free. Fails with the error
  /// of the `connect` that it began, or with `std::errc::timed_out` or `operation_canceled`. It
  /// fails with `resource_unavailable_try_again` past `max_waiters`, or if no fiber or thread can
  /// be had for `connect`. An exception from `connect` or `is_alive` passes to the caller. No
  /// failure costs a place.
  [[nodiscard]] Result<Lease> acquire() { return lend(core_.acquire()); }

  /// Calls `call` with a connection, and returns its Result or acquire()'s error. The connection is
  /// put back, as by Lease::put_back(), only if that Result is a success. To keep it after a
  /// refusal that the back end sent in full, return the refusal as a value.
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
      if (result || !lease.held_->is_reused || detail::interruption() != detail::no_error)
        return result;
      return lend(core_.acquire(std::move(lease.held_))).and_then([&](Lease fresh) {
        return attempt(fresh, call);
      });
    });
  }

  /// The figures at about this moment.
  [[nodiscard]] ConnectionPoolStats stats() const noexcept { return core_.stats(); }

 private:
  static detail::PoolCore::Connect erase_connect(std::function<Result<T>()> connect) {
    if (!connect) return nullptr;
    return [make = std::move(connect)]() -> Result<Connection> {
      Result<T> made = make();
      if (!made) return made.error();
      return Connection{std::make_unique<Entry>(std::move(made.value()))};
    };
  }

  static detail::PoolCore::Check erase_check(std::function<bool(T&)> is_alive) {
    if (!is_alive) return nullptr;
    return [check = std::move(is_alive)](detail::Pooled& idle) { return check(open_up(idle)); };
  }

  Result<Lease> lend(Result<Connection> found) {
    if (!found) return found.error();
    return Lease{core_, std::move(found.value())};
  }

  template <class Call>
  static auto attempt(Lease& lease, Call& call) {
    auto result = std::invoke(call, *lease);
    if (result) lease.put_back();
    return result;
  }

  detail::PoolCore core_;
};

}  // namespace hearth
