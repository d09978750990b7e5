// Boost.Asio at its fastest: a context for each CPU, and callbacks. The first accepts, and deals
// the connections round.
#include <utility>  // which Boost 1.74 forgets
//
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <deque>
#include <memory>

#include "peers/native/peers.hpp"
#include "serve/cpus.hpp"
#include "serve/servers.hpp"

namespace bench {
namespace {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using Error = boost::system::error_code;

struct Session {
  // It names its executor, which spares each handler a type-erased call.
  using Socket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;

  static void read(std::unique_ptr<Session> session) {
    Session& own = *session;
    own.inbox.drop_whole();
    const std::span<std::byte> room = own.inbox.room();
    own.socket.async_read_some(asio::buffer(room.data(), room.size()),
                               [s = std::move(session)](Error error, std::size_t count) mutable {
                                 if (!error) write(std::move(s), count);
                               });
  }

  static void write(std::unique_ptr<Session> session, std::size_t count) {
    Session& own = *session;
    const std::span<const std::byte> whole = own.inbox.add(count);
    if (whole.empty()) return read(std::move(session));
    asio::async_write(own.socket, asio::buffer(whole.data(), whole.size()),
                      [s = std::move(session)](Error error, std::size_t /*count*/) mutable {
                        if (!error) read(std::move(s));
                      });
  }

  Socket socket;
  serve::Inbox inbox{};
};

void accept_next(Tcp::acceptor& acceptor, std::deque<asio::io_context>& contexts,
                 std::size_t turn) {
  acceptor.async_accept(contexts[turn % contexts.size()],
                        [&acceptor, &contexts, turn](Error error, Session::Socket socket) {
                          if (!error)
                            Session::read(std::make_unique<Session>(Session{std::move(socket)}));
                          accept_next(acceptor, contexts, turn + 1);
                        });
}

}  // namespace

void serve_on_asio() {
  std::deque<asio::io_context> contexts;
  for (std::size_t i = serve::own_cpus().size(); i > 0; --i) contexts.emplace_back(1);
  Tcp::acceptor acceptor{contexts.front(), Tcp::v4(), serve::listener_fd};
  accept_next(acceptor, contexts, 0);
  for (asio::io_context& context : contexts) {
    std::thread{[&context] {
      const auto busy = asio::make_work_guard(context);
      context.run();
    }}.detach();
  }
  serve::run_until_input_ends();
}

}  // namespace bench
