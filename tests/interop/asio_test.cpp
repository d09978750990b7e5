#include <gmock/gmock.h>

#include <utility>  // which Boost 1.74's awaitable.hpp lacks

// clang-format off
#include <boost/asio/co_spawn.hpp>
// clang-format on
#include <boost/asio/buffered_read_stream.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <hearth/adapters/asio.hpp>

#include "support/live.hpp"

namespace hearth::test {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using Tcp = asio::ip::tcp;

class Asio : public Live {
 protected:
  void TearDown() override {
    work_.reset();
    for (std::thread& thread : threads_) thread.join();
    stop();
  }

  asio::io_context& io() { return io_; }

  template <class Socket>
  void connect(Socket& near, Socket& far) {
    Tcp::acceptor acceptor{io_, {asio::ip::address_v4::loopback(), 0}};
    near.async_connect(acceptor.local_endpoint(), use_fiber).value();
    acceptor.async_accept(far, use_fiber).value();
  }

 private:
  asio::io_context io_;
  asio::executor_work_guard<asio::io_context::executor_type> work_{io_.get_executor()};
  std::array<std::thread, 2> threads_{std::thread{[this] { io_.run(); }},
                                      std::thread{[this] { io_.run(); }}};
};
INSTANTIATE_TEST_SUITE_P(, Asio,
                         testing::Values(Config{1, IoBackend::epoll}, Config{3, IoBackend::epoll}),
                         testing::PrintToStringParamName());

// An operation that ends with these arguments.
template <class... Values>
auto complete_with(Values... values) {
  const auto start = [](auto&& handler, Values... given) { handler(std::move(given)...); };
  return asio::async_initiate<const UseFiber<>&, void(Values...)>(start, use_fiber,
                                                                  std::move(values)...);
}

TEST_P(Asio, AHandlersArgumentsBecomeAResult) {
  run([&] {
    EXPECT_TRUE(asio::post(io(), use_fiber));
    EXPECT_EQ(*complete_with(std::make_unique<int>(4)).value(), 4);
    EXPECT_EQ(complete_with(boost::system::error_code{}, 1, 'c').value(), std::tuple(1, 'c'));
    EXPECT_EQ(complete_with(make_error_code(asio::error::connection_reset), 1).error(),
              std::errc::connection_reset);
    EXPECT_THROW(complete_with(std::make_exception_ptr(std::range_error{"no"}), 1),
                 std::range_error);
    const auto initiate = [](auto start) {
      return asio::async_initiate<const UseFiber<>&, void()>(start, use_fiber);
    };
    EXPECT_EQ(initiate([](const auto& /*dropped*/) {}).error(), std::future_errc::broken_promise);
    EXPECT_THROW(initiate([](const auto& /*handler*/) { throw std::range_error{"no"}; }),
                 std::range_error);
  });
}

TEST_P(Asio, FibersAndThreadsCallComposedOperations) {
  Tcp::socket near{io()};
  Tcp::socket far{io()};
  connect(near, far);
  const std::string sent(4 << 20, 'x');
  std::string got(sent.size(), '\0');
  auto writer =
      runtime().spawn([&] { return asio::async_write(near, asio::buffer(sent), use_fiber); });
  EXPECT_EQ(run([&] { return asio::async_read(far, asio::buffer(got), use_fiber); }).value(),
            sent.size());
  EXPECT_EQ(writer.join().value(), sent.size());
  EXPECT_TRUE(got == sent);
}

TEST_P(Asio, ADeadlineAbortsAnOperationAndLosesNoByte) {
  Tcp::socket near{io()};
  Tcp::socket far{io()};
  connect(near, far);
  std::atomic<bool> is_done = false;
  auto writer = runtime().spawn([&] {
    std::size_t sent = 0;
    for (; !is_done; this_fiber::sleep_for(50us))
      sent += asio::async_write(near, asio::buffer("ab", 2), use_fiber).value();
    near.close();
    return sent;
  });
  std::string buffer(1 << 20, '\0');
  std::size_t got = 0;
  boost::system::error_code error;
  const auto read = [&] {
    got += asio::async_read(far, asio::buffer(buffer),
                            asio::redirect_error(use_fiber.cancelling(far), error))
               .value_or(0);
  };
  run([&] {
    for (int i = 0; i < 50; ++i) {
      const Deadline limit{i * 20us};
      read();
    }
    const Deadline limit{20ms};
    read();
    EXPECT_EQ(far.async_wait(Tcp::socket::wait_error, use_fiber).error(), std::errc::timed_out);
  });
  is_done = true;
  run(read);
  EXPECT_EQ(error, asio::error::eof);
  EXPECT_EQ(got, writer.join());
}

TEST_P(Asio, ACancellationIsPassedOn) {
  const auto strand = asio::make_strand(io());
  asio::steady_timer timer{strand, forever};
  const auto cancelled = [&](const auto& token) {
    auto task = runtime().spawn([&] { return timer.async_wait(token); });
    std::this_thread::sleep_for(2ms);
    task.cancel();
    return task.join().error();
  };
  EXPECT_EQ(cancelled(use_fiber.cancelling(timer)), std::errc::operation_canceled);
  EXPECT_EQ(cancelled(use_fiber.on(strand).cancelling(timer)), std::errc::operation_canceled);
  EXPECT_EQ(cancelled(use_fiber), std::errc::operation_canceled);
  EXPECT_EQ(cancelled(use_fiber.on(strand)), std::errc::operation_canceled);
}

template <class Call>
void expect_timeout(Call call) {
  const Deadline limit{5ms};
  EXPECT_EQ(call().error(), std::errc::timed_out);
}

TEST_P(Asio, ThePlainTokenObeysADeadline) {
  asio::buffered_read_stream<Tcp::socket> layered{io()};
  Tcp::socket& near = layered.next_layer();
  Tcp::socket far{io()};
  connect(near, far);
  Tcp::acceptor acceptor{io(), {asio::ip::address_v4::loopback(), 0}};
  std::string text(1, '\0');
  run([&] {
    expect_timeout([&] { return acceptor.async_accept(use_fiber); });
    expect_timeout([&] { return near.async_read_some(asio::buffer(text), use_fiber); });
    expect_timeout([&] { return asio::async_read(layered, asio::buffer(text), use_fiber); });
    expect_timeout(
        [&] { return asio::async_read_until(near, asio::dynamic_buffer(text), '!', use_fiber); });
    boost::system::error_code error;
    const Deadline limit{5ms};
    const bool began =
        near.async_wait(Tcp::socket::wait_read, asio::redirect_error(use_fiber, error)).has_value();
    EXPECT_TRUE(!began || error == asio::error::operation_aborted);
  });
}

TEST_P(Asio, ThePlainTokenObeysADeadlineInBeast) {
  beast::tcp_stream near{io()};
  Tcp::socket far{io()};
  connect(near.socket(), far);
  beast::flat_buffer buffer;
  beast::http::request<beast::http::string_body> request;
  beast::http::request_parser<beast::http::string_body> parser;
  run([&] {
    expect_timeout([&] { return near.async_read_some(buffer.prepare(1), use_fiber); });
    expect_timeout([&] { return beast::http::async_read(near, buffer, request, use_fiber); });
    expect_timeout([&] { return beast::http::async_read(near, buffer, parser, use_fiber); });
    expect_timeout([&] { return beast::http::async_read_some(near, buffer, parser, use_fiber); });
  });
}

TEST_P(Asio, OneCallsDeadlineNeverLooksLikeAnothersCancellation) {
  const AsioExecutor strand = AsioExecutor{runtime(), io().get_executor()}.strand();
  const auto token = use_fiber.on(strand);
  Tcp::socket near{strand};
  Tcp::socket far{io()};
  connect(near, far);
  const std::string sent(64 << 20, 'x');
  auto writer = runtime().spawn([&] { return asio::async_write(near, asio::buffer(sent), token); });
  far.async_wait(Tcp::socket::wait_read, use_fiber).value();
  const auto read = [&] { return near.async_wait(Tcp::socket::wait_read, token); };
#if BOOST_VERSION >= 107700
  expect_timeout(read);
  std::string got(sent.size(), '\0');
  asio::async_read(far, asio::buffer(got), use_fiber).value();
  EXPECT_TRUE(writer.join());
#else
  std::atomic<bool> is_over = false;
  auto reader = runtime().spawn([&] {
    while (!is_over) expect_timeout(read);
  });
  EXPECT_EQ(writer.join().error(), std::errc::interrupted);
  is_over = true;
  reader.join();
#endif
}

TEST_P(Asio, AnExecutorTracksWorkOnlyWhileItIsAskedTo) {
  using Work = asio::execution::outstanding_work_t;
  asio::io_context own;
  std::optional tracked = asio::require(AsioExecutor{runtime(), own.get_executor()}, Work::tracked);
  const AsioExecutor untracked = asio::require(*tracked, Work::untracked);
  EXPECT_TRUE(asio::query(*tracked, Work{}) == Work::tracked);
  EXPECT_TRUE(asio::query(untracked, Work{}) == Work::untracked);
  own.poll();
  EXPECT_FALSE(own.stopped());
  tracked.reset();
  EXPECT_TRUE(own.stopped());
}

TEST_P(Asio, HandlersRunAsFibersThatMayWait) {
  const AsioExecutor fibers{runtime(), io().get_executor()};
  Event second_ran;
  WaitGroup both{2};
  asio::post(fibers, [&] {
    EXPECT_TRUE(this_fiber::is_fiber() && second_ran.wait());
    both.done();
  });
  asio::steady_timer timer{fibers, 1ms};
  timer.async_wait([&](boost::system::error_code error) {
    EXPECT_TRUE(this_fiber::is_fiber() && !error);
    second_ran.set();
    both.done();
  });
  EXPECT_TRUE(both.wait());
}

TEST_P(Asio, AStrandKeepsItsOrderThroughWaitsAndExceptions) {
  WaitGroup left{201};
  Options reporting = options();
  reporting.on_unhandled_exception = [&](const std::exception_ptr& /*thrown*/) { left.done(); };
  restart(reporting);
  const AsioExecutor strand = AsioExecutor{runtime(), io().get_executor()}.strand();
  int next = 0;
  for (int i = 0; i < 200; ++i) {
    asio::post(strand, [&, i] {
      this_fiber::sleep_for(1us);
      EXPECT_EQ(next++, i);
      EXPECT_THROW(static_cast<void>(use_fiber.on(asio::any_io_executor{strand})),
                   std::logic_error);
      left.done();
      if (i == 100) throw std::range_error{"no"};
    });
  }
  EXPECT_TRUE(left.wait());
}

TEST_P(Asio, NothingOfOneHandlerOnAStrandReachesTheNext) {
  static const Inherited<int> tenant;
  static const FiberLocal<int> scratch;
  const AsioExecutor strand = AsioExecutor{runtime(), io().get_executor()}.strand();
  Event all_posted;
  WaitGroup left{3};
  for (int i = 0; i < 3; ++i) {
    run([&] {
      const auto guard = tenant.set(i);
      asio::post(strand, [&, i] {
        all_posted.wait();
        EXPECT_THAT(tenant.get(), testing::Pointee(i));
        EXPECT_EQ(std::exchange(*scratch, 1), 0);
        left.done();
      });
    });
  }
  all_posted.set();
  EXPECT_TRUE(left.wait());
  stop();
}

TEST_P(Asio, AsiosOwnStrandGivesItsHandlersNoPostersValues) {
  static const Inherited<int> tenant;
  const auto strand = asio::make_strand(AsioExecutor{runtime(), io().get_executor()});
  WaitGroup left{3};
  run([&] {
    for (int i = 0; i < 3; ++i) {
      const auto guard = tenant.set(i);
      asio::post(strand, [&] {
        EXPECT_EQ(tenant.get(), nullptr);
        left.done();
      });
    }
  });
  EXPECT_TRUE(left.wait());
  stop();
}

TEST_P(Asio, AContextHasWorkWhileAHandlerRuns) {
  asio::io_context own;
  std::atomic<bool> has_run = false;
  asio::post(AsioExecutor{runtime(), own.get_executor()}, [&] {
    this_fiber::sleep_for(5ms);
    has_run = true;
  });
  own.run();
  EXPECT_TRUE(has_run);
  stop();
}

void follow_the_manual(Runtime& runtime, asio::io_context& io, Tcp::socket& socket) {
  Channel<int> ticks{0};
  const hearth::AsioExecutor fibers{runtime, io.get_executor()};
  asio::steady_timer timer{fibers.strand(), 1ms};
  timer.async_wait([&](boost::system::error_code /*error*/) { ticks.send(1); });
  EXPECT_EQ(ticks.recv().value(), 1);

  std::array<char, 4> header{};
  const hearth::Deadline limit{10ms};
  const hearth::Result<std::size_t> n =
      asio::async_read(socket, asio::buffer(header), hearth::use_fiber);
  EXPECT_EQ(n.error(), std::errc::timed_out);
}

TEST_P(Asio, TheManualsCodeWorks) {
  Tcp::socket near{io()};
  Tcp::socket far{io()};
  connect(near, far);
  run([&] { follow_the_manual(runtime(), io(), near); });
}

#ifdef BOOST_ASIO_HAS_CO_AWAIT
asio::awaitable<int> after_a_pause() {
  asio::steady_timer timer{co_await asio::this_coro::executor, 1ms};
  co_await timer.async_wait(asio::use_awaitable);
  co_return this_fiber::is_fiber() ? 1 : 0;
}

TEST_P(Asio, ItsCoroutinesCanBeWaitedForAndRunOnFibers) {
  const AsioExecutor fibers{runtime(), io().get_executor()};
  EXPECT_EQ(run([&] { return asio::co_spawn(io(), after_a_pause(), use_fiber); }).value(), 0);
  EXPECT_EQ(asio::co_spawn(fibers.strand(), after_a_pause(), use_fiber).value(), 1);
}
#endif

using WebSocket = beast::websocket::stream<beast::tcp_stream>;

// As Beast's own examples have it, but for the wait in a handler.
class EchoSession : public std::enable_shared_from_this<EchoSession> {
 public:
  explicit EchoSession(Tcp::socket socket) : stream_{std::move(socket)} {
    stream_.set_option(beast::websocket::stream_base::timeout::suggested(beast::role_type::server));
  }

  void start() {
    asio::dispatch(stream_.get_executor(), [self = shared_from_this()] {
      self->stream_.async_accept(self->then(&EchoSession::read));
    });
  }

 private:
  struct Step {
    void operator()(boost::system::error_code error, std::size_t /*count*/ = 0) const {
      if (!error) std::invoke(next, *self);
    }

    std::shared_ptr<EchoSession> self;
    void (EchoSession::*next)();
  };

  Step then(void (EchoSession::*next)()) { return {shared_from_this(), next}; }

  void read() {
    buffer_.clear();
    stream_.async_read(buffer_, then(&EchoSession::write));
  }

  void write() {
    this_fiber::sleep_for(10us).value();
    stream_.async_write(buffer_.data(), then(&EchoSession::read));
  }

  WebSocket stream_;
  beast::flat_buffer buffer_;
};

TEST_P(Asio, BeastsWebSocketsRunOnTheExecutorAndTakeTheToken) {
  const AsioExecutor fibers{runtime(), io().get_executor()};
  const auto talk = [&] {
    const AsioExecutor strand = fibers.strand();
    const auto token = use_fiber.on(strand);
    WebSocket client{strand};
    Tcp::socket served{fibers.strand()};
    connect(client.next_layer().socket(), served);
    std::make_shared<EchoSession>(std::move(served))->start();
    client.async_handshake("localhost", "/", token).value();
    const auto text = [](std::size_t i) { return std::string(i * 500, 'w'); };
    const auto writer = spawn([&] {
      for (std::size_t i = 0; i < 50; ++i) client.async_write(asio::buffer(text(i)), token).value();
    });
    for (std::size_t i = 0; i < 50; ++i) {
      beast::flat_buffer echo;
      ASSERT_EQ(client.async_read(echo, token).value(), text(i).size());
    }
    beast::flat_buffer none;
    const Deadline limit{1ms};
    EXPECT_EQ(client.async_read(none, token).error(), std::errc::timed_out);
  };
  run([&] {
    Scope scope;
    for (int i = 0; i < 4; ++i) scope.spawn(talk);
    scope.join();
  });
}

}  // namespace
}  // namespace hearth::test
