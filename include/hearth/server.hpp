/// @file
/// The accept loop of a server with a fiber for each connection.
#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <hearth/event.hpp>
#include <hearth/group.hpp>
#include <hearth/options.hpp>
#include <hearth/semaphore.hpp>
#include <hearth/tcp.hpp>
#include <hearth/unix.hpp>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>

namespace hearth {

namespace detail {

class IdleHandlers;
class WaitObserver;
struct IdleHandler;

// One call of Server::while_idle().
class IdleSpell {
 public:
  explicit IdleSpell(IdleHandlers& idlers);
  IdleSpell(const IdleSpell&) = delete;
  IdleSpell& operator=(const IdleSpell&) = delete;
  ~IdleSpell() { end(); }

  // Both are false once shutdown has cancelled the caller.
  [[nodiscard]] bool goes_on() const noexcept;
  bool end() noexcept;

 private:
  IdleHandler& self_;
  WaitObserver* outer_;
};

// The max() of a coarser duration turns negative as nanoseconds. Throws std::invalid_argument.
void check_not_negative(const char* setting, std::chrono::nanoseconds span);

}  // namespace detail

/// Settings for a Server.
struct ServerOptions {
  /// At this many connections the server stops accepting, and new ones wait in the kernel's
  /// backlog.
  std::size_t max_connections = 10'000;

  /// How long connections may go on after shutdown begins, before they are cancelled. For no
  /// limit, give `std::chrono::nanoseconds::max()`.
  std::chrono::nanoseconds grace = std::chrono::seconds{10};

  /// For each connection's fiber. The server keeps its own copies of the name and the group,
  /// but a Home must outlive serve(). A deadline, being one instant for all, is refused.
  SpawnOptions spawn{};

  /// Receives each exception that ends a connection. It gets a `std::system_error` for a handler's
  /// failed Result, and when accepting starts to fail for want of descriptors or memory. It may be
  /// called on several fibers at once, and must not throw. By default each is printed on standard
  /// error, in one line.
  std::function<void(std::exception_ptr)> on_error{};
};

/// Runs a handler on a new fiber for each connection.
/// A burst of connections is accepted ahead of established traffic, and idle workers help with it.
///
///     hearth::Server server;
///     server.serve(listener, [&](hearth::TcpStream stream) { ... });
class Server {
 public:
  /// Throws `std::invalid_argument` if `max_connections` is 0 or `grace` is negative.
  explicit Server(ServerOptions options);
  Server() : Server(ServerOptions{}) {}

  /// Accepts until shutdown() is called, the listener is closed, or the calling fiber is cancelled
  /// or reaches its deadline. It then shuts the server down: it takes the queued connections that
  /// it has room for, closes the listener, waits out the
  /// grace period, cancels the connections that are left, and returns once they have all ended.
  ///
  /// `handler` is called on many fibers at once, and inherits no deadline. An exception from it
  /// ends only its own connection, and goes to ServerOptions::on_error. serve() fails only if the
  /// listener does. Several fibers may serve different listeners with one Server, and share its
  /// limit, of which each holds one place while it waits. Throws `std::logic_error` on a plain
  /// thread, and, before it accepts anything, `std::invalid_argument` for a bad
  /// ServerOptions::spawn.
  Result<void> serve(TcpListener& listener, const std::function<void(TcpStream)>& handler);

  /// The same on a Unix socket.
  Result<void> serve(UnixListener& listener, const std::function<void(UnixStream)>& handler);

  /// The same for a handler that returns a Result. Its failure goes to ServerOptions::on_error,
  /// unless that is `std::errc::operation_canceled`, which is how a shutdown ends it.
  template <class Listener, class Handler,
            class Connection = decltype(std::declval<Listener&>().accept())::value_type>
    requires detail::is_result<std::invoke_result_t<Handler&, Connection>>
  Result<void> serve(Listener& listener, Handler handler) {
    return serve(listener, [&](Connection stream) {
      const std::error_code error = std::invoke(handler, std::move(stream)).error();
      if (error && error != std::errc::operation_canceled) throw std::system_error{error};
    });
  }

  /// Begins the shutdown, and returns at once. It may be called from any thread.
  void shutdown() noexcept;

  /// Whether shutdown has begun. A handler should then end after its current request.
  [[nodiscard]] bool is_stopping() const noexcept;

  /// Waits until shutdown begins.
  Result<void> wait_until_stopping() noexcept { return stopping_.wait(); }

  /// Calls `wait`, in which a handler waits for its next request, and returns its Result. Once
  /// shutdown has begun, the calling fiber is cancelled as soon as `wait` has to wait, and this
  /// fails with `std::errc::operation_canceled`. So idle connections do not use up the grace
  /// period, and requests that had come already are still answered, up to 64 of them. Once it has
  /// succeeded, the request has the whole of that period. Throws `std::logic_error` on a plain
  /// thread.
  ///
  ///     while (server.while_idle([&] { return reader.peek(1); })) answer(reader, stream);
  template <std::invocable Wait>
    requires detail::is_result<std::invoke_result_t<Wait>>
  std::invoke_result_t<Wait> while_idle(Wait&& wait) {
    if (detail::IdleSpell spell{*idlers_}; spell.goes_on()) {
      auto result = std::invoke(std::forward<Wait>(wait));
      if (spell.end()) return result;
    }
    return {unexpect, std::errc::operation_canceled};
  }

  /// The number of connections being served.
  [[nodiscard]] std::size_t connections() const noexcept { return connections_.load(); }

 private:
  template <class Listener, class Connection>
  class Loop;

  ServerOptions options_;
  std::string name_;  // options_.spawn refers to these two
  std::optional<Group> group_;
  Semaphore room_;
  Event stopping_;
  std::shared_ptr<detail::IdleHandlers> idlers_;
  std::atomic<std::size_t> connections_{0};
};

}  // namespace hearth
