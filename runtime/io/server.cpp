#include <hearth/deadline.hpp>
#include <hearth/scope.hpp>
#include <hearth/server.hpp>
#include <hearth/task.hpp>
#include <hearth/this_fiber.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>

#include "io/idle_handlers.hpp"
#include "io/socket.hpp"
#include "sched/lifecycle.hpp"
#include "sched/wait.hpp"

namespace hearth {
namespace {

// At its limit the server is not in accept(), and sees a closed listener only by looking.
constexpr std::chrono::milliseconds listener_check_period{100};

}  // namespace

template <class Listener, class Connection>
class Server::Loop {
 public:
  using Handler = std::function<void(Connection)>;

  Loop(Server& server, Listener& listener, const Handler& handler) noexcept
      : server_{server}, listener_{listener}, handler_{handler} {}

  Result<void> run() {
    check_options(detail::require_fiber("Server::serve()").scheduler(), server_.options_.spawn);
    // Made under a shield, so that the caller's cancellation starts the grace period and no more.
    std::optional<Shield> shield{std::in_place};
    Scope connections;
    detail::ScopeAccess::state(connections).on_failure = &report_;
    Task<Result<void>> acceptor =
        spawn([&, stop = ShutsDown{&server_}] { return accept_into(connections); });
    shield.reset();
    server_.wait_until_stopping();

    shield.emplace();
    server_.shutdown();
    acceptor.cancel();
    listener_.close();
    const Result<void> accepted = acceptor.join();
    static_cast<void>(open_.wait_for(server_.options_.grace));  // the scope cancels what is left
    return accepted;
  }

 private:
  // These two travel with a fiber's callable, and so act even if the fiber never gets a stack.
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

  Result<void> accept_into(Scope& connections) {
    for (bool exhausted = false; !this_fiber::cancelled() && listener_.is_open();) {
      if (!server_.room_.acquire_for(listener_check_period)) continue;
      Result<Connection> connection = accept();
      if (connection) {
        exhausted = false;
        start(connections, std::move(*connection));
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

  Result<Connection> accept() {
    try {
      return listener_.accept();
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
  // NOLINTNEXTLINE(bugprone-capturing-this-in-member-variable): the WaitGroup pins the loop
  std::function<void(std::exception_ptr)> report_ = [this](std::exception_ptr error) {
    if (server_.options_.on_error) server_.options_.on_error(std::move(error));
  };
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
  detail::check_not_negative("ServerOptions::grace", options_.grace);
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
