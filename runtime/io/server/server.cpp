#include <hearth/deadline.hpp>
#include <hearth/detail/failure.hpp>
#include <hearth/scope.hpp>
#include <hearth/server.hpp>
#include <hearth/task.hpp>
#include <hearth/this_fiber.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "io/server/idle_handlers.hpp"
#include "io/socket/accept.hpp"
#include "sched/inheritance.hpp"
#include "sched/lifecycle.hpp"
#include "sched/wait.hpp"

namespace hearth {
namespace {

// At its limit the server is not in accept(), and sees a closed listener only by looking.
constexpr std::chrono::milliseconds listener_check_period{100};

// Connections that one fiber takes without a wait before it asks another to help.
constexpr unsigned burst_for_a_helper = 16;

// As many as a listener's backlog usually holds.
constexpr unsigned most_accepted_at_shutdown = 4096;

constexpr SpawnOptions acceptor_options{.priority = Priority::high};

void print_server_error(const std::exception_ptr& error) noexcept {
  detail::print_failure("a connection", error);
}

}  // namespace

template <class Listener, class Connection>
class Server::Loop {
 public:
  using Handler = std::function<void(Connection)>;

  Loop(Server& server, Listener& listener, const Handler& handler) noexcept
      : server_{server}, listener_{listener}, handler_{handler} {}

  Result<void> run() {
    const detail::Scheduler& scheduler = detail::require_fiber("Server::serve()").scheduler();
    check_options(scheduler, server_.options_.spawn);
    // Under a limit on fibers, one would take a connection's place.
    if (scheduler.config().max_fibers == unbounded)
      most_helpers_ = scheduler.topology().workers() - 1;
    // The caller's Inherited values are no connection's.
    const detail::InheritanceGuard without_values{{nullptr, detail::copy_inheritance().origins}};
    // Made under a shield, so that the caller's cancellation starts the grace period and no more.
    std::optional<Shield> shield{std::in_place};
    Scope connections;
    detail::ScopeAccess::state(connections).on_failure = &report_;
    Task<Result<void>> acceptor = spawn(
        acceptor_options, [&, stop = ShutsDown{&server_}] { return accept_into(connections); });
    shield.reset();
    server_.wait_until_stopping();

    shield.emplace();
    server_.shutdown();
    acceptor.cancel();
    // The kernel has accepted these, and their requests may have come.
    for (unsigned left = most_accepted_at_shutdown; left > 0 && take_queued(connections);) --left;
    listener_.close();
    const Result<void> accepted = acceptor.join();
    static_cast<void>(open_.wait_for(server_.options_.grace));  // the scope cancels what is left
    return accepted;
  }

 private:
  // These travel with a fiber's callable, and so act even if the fiber never gets a stack.
  struct ShutDown {
    void operator()(Server* server) const noexcept { server->shutdown(); }
  };
  using ShutsDown = std::unique_ptr<Server, ShutDown>;

  // One connection's share of the limit.
  struct Vacate {
    void operator()(Loop* loop) const noexcept {  // NOLINT(bugprone-exception-escape): added below
      --loop->server_.connections_;
      loop->server_.room_.release();
      loop->open_.done();
    }
  };
  using Place = std::unique_ptr<Loop, Vacate>;

  struct Resign {
    void operator()(Loop* loop) const noexcept {  // NOLINT(bugprone-exception-escape): likewise
      --loop->helpers_;
      loop->open_.done();
    }
  };
  using Post = std::unique_ptr<Loop, Resign>;  // of a helper

  Result<void> accept_into(Scope& connections) {
    for (bool exhausted = false; !this_fiber::cancelled() && listener_.is_open();) {
      if (!server_.room_.acquire_for(listener_check_period)) continue;
      Result<Connection> connection = accept(detail::AcceptMode::waits);
      if (connection) {
        exhausted = false;
        start(connections, std::move(*connection));
        drain(connections);
        continue;
      }
      server_.room_.release();
      const std::error_code error = connection.error();
      if (this_fiber::cancelled() || !listener_.is_open()) break;
      if (!detail::is_exhaustion(error)) return error;
      if (!std::exchange(exhausted, true)) {
        report_(std::make_exception_ptr(
            std::system_error{error, "hearth: cannot accept a connection"}));
      }
    }
    return {};
  }

  // Takes what is queued, with ever more help while that lasts. Errors are left to accept_into().
  void drain(Scope& connections) {
    for (unsigned taken = 1; !server_.is_stopping() && take_queued(connections); ++taken) {
      if (taken % burst_for_a_helper == 0) call_helper(connections);
    }
  }

  // A helper counts as open, so the grace period covers the connections that it is starting.
  void call_helper(Scope& connections) try {
    open_.add();
    const bool is_wanted = ++helpers_ <= most_helpers_;
    Post post{this};
    if (!is_wanted) return;
    connections.spawn(acceptor_options,
                      [this, &connections, held = std::move(post)] { drain(connections); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller goes on alone
  }

  bool take_queued(Scope& connections) {
    if (!server_.room_.try_acquire()) return false;
    Result<Connection> connection = accept(detail::AcceptMode::at_once);
    if (!connection) {
      server_.room_.release();
      return false;
    }
    start(connections, std::move(*connection));
    return true;
  }

  Result<Connection> accept(detail::AcceptMode mode) {
    try {
      return detail::HandleAccess::accept(listener_, mode);
    } catch (const std::bad_alloc&) {
      return std::errc::not_enough_memory;
    }
  }

  // A connection that can have no fiber is closed, and the others carry on.
  void start(Scope& connections, Connection connection) try {
    ++server_.connections_;
    open_.add();
    connections.spawn(server_.options_.spawn,
                      [this, place = Place{this}, own = std::move(connection)]() mutable {
                        handler_(std::move(own));
                      });
  } catch (const std::system_error&) {
    report_(std::current_exception());
  } catch (const std::bad_alloc&) {
    report_(std::current_exception());
  }

  Server& server_;
  Listener& listener_;
  const Handler& handler_;
  WaitGroup open_;
  unsigned most_helpers_ = 0;
  std::atomic<unsigned> helpers_{0};
  const std::function<void(std::exception_ptr)>& report_ = server_.options_.on_error;
};

void detail::check_not_negative(const char* setting, std::chrono::nanoseconds span) {
  if (span.count() >= 0) return;
  throw std::invalid_argument{std::string{"hearth: "} + setting + " is " +
                              std::to_string(span.count()) +
                              " ns; choose 0 or more, or nanoseconds::max() for no limit"};
}

Server::Server(ServerOptions options)
    : options_{std::move(options)},
      name_{options_.spawn.name},
      room_{options_.max_connections},
      idlers_{std::make_shared<detail::IdleHandlers>()} {
  if (options_.max_connections == 0) {
    throw std::invalid_argument{"hearth: ServerOptions::max_connections is 0; choose 1 or more"};
  }
  if (options_.spawn.deadline) {
    throw std::invalid_argument{
        "hearth: ServerOptions::spawn has a deadline; make a Deadline in the handler instead"};
  }
  detail::check_not_negative("ServerOptions::grace", options_.grace);
  if (!options_.on_error) options_.on_error = print_server_error;
  options_.spawn.name = name_;
  if (options_.spawn.group != nullptr)
    options_.spawn.group = &group_.emplace(*options_.spawn.group);
}

// The event comes last, since serve() may then return and the server be destroyed.
void Server::shutdown() noexcept {
  idlers_->close();
  stopping_.set();
}

bool Server::is_stopping() const noexcept { return idlers_->is_closed(); }

Result<void> Server::serve(TcpListener& listener, const std::function<void(TcpStream)>& handler) {
  return Loop<TcpListener, TcpStream>{*this, listener, handler}.run();
}

Result<void> Server::serve(UnixListener& listener, const std::function<void(UnixStream)>& handler) {
  return Loop<UnixListener, UnixStream>{*this, listener, handler}.run();
}

}  // namespace hearth
