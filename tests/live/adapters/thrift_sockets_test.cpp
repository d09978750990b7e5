// Thrift over TCP, Unix sockets and TLS, between hearth's ends and Thrift's own.
#include <gmock/gmock.h>
#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/server/TSimpleServer.h>
#include <thrift/transport/TSSLServerSocket.h>
#include <thrift/transport/TSSLSocket.h>

#include <csignal>
#include <hearth/adapters/thrift_tls.hpp>

#include "support/certificate.hpp"
#include "support/live.hpp"
#include "support/sockets.hpp"
#include "support/thrift_echo.hpp"

namespace hearth::test {
namespace {

enum class Medium { tcp, unix_socket, tls };

std::ostream& operator<<(std::ostream& out, Medium medium) {
  return out << std::array{"tcp", "unix_socket", "tls"}.at(static_cast<std::size_t>(medium));
}

// Holds back its answer to "hold" until it is released.
struct HoldingEcho : apache::thrift::TProcessor {
  bool process(ThriftProtocol in, ThriftProtocol out, void* /*context*/) override {
    const std::string text = read_call(*in);
    if (text == "hold") {
      holding.set();
      released.wait();
    }
    write_call(*out, text);
    return true;
  }

  Event holding;
  Event released;
};

struct ThriftEvents : apache::thrift::server::TServerEventHandler {
  void preServe() override { listening.set(); }

  void processContext(void* /*context*/, std::shared_ptr<wire::TTransport> transport) override {
    if (inspect) inspect(dynamic_cast<wire::TSocket&>(*transport));
  }

  Event listening;
  std::function<void(wire::TSocket&)> inspect;
};

class ThriftEnds : public testing::TestWithParam<Medium> {
 protected:
  using Failure = wire::TTransportException;

  explicit ThriftEnds(Medium over = Medium::tls) : medium{over} {
    // Thrift's TLS sockets raise the signal, and its last factory would shut OpenSSL down.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    wire::TSSLSocketFactory::setManualOpenSSLInitialization(true);
  }

  void TearDown() override {
    echo->released.set();
    if (server) server->stop();
  }

  void start(ThriftServerOptions options = {.idle_time = forever, .request_time = forever}) {
    options.server.grace = forever;
    options.server.on_error = [this](std::exception_ptr thrown) {
      EXPECT_TRUE(errors.try_send(
          message_of<std::exception>([&] { std::rethrow_exception(std::move(thrown)); })));
    };
    TcpListener tcp = TcpListener::bind("127.0.0.1:0").value();
    port = tcp.local_address().port();
    if (medium == Medium::tls) {
      server = std::make_unique<ThriftTlsServer>(runtime, echo, std::move(tcp), serving_context,
                                                 framed, binary, options);
    } else if (medium == Medium::tcp) {
      server =
          std::make_unique<ThriftServer>(runtime, echo, std::move(tcp), framed, binary, options);
    } else {
      server = std::make_unique<ThriftServer>(runtime, echo, UnixListener::bind(path).value(),
                                              framed, binary, options);
    }
    serve();
  }

  void start_thrifts_own() {
    auto socket = std::make_shared<wire::TServerSocket>("127.0.0.1", 0);
    if (medium == Medium::unix_socket) socket = std::make_shared<wire::TServerSocket>(path);
    if (medium == Medium::tls) {
      const auto factory = std::make_shared<wire::TSSLSocketFactory>();
      factory->loadCertificate(certificate.c_str());
      factory->loadPrivateKey(certificate.c_str());
      socket = std::make_shared<wire::TSSLServerSocket>("127.0.0.1", 0, factory);
    }
    server = std::make_unique<apache::thrift::server::TSimpleServer>(echo, socket, framed, binary);
    serve();
    port = socket->getPort();
  }

  void serve() {
    server->setServerEventHandler(events);
    serving = std::jthread{[this] { server->serve(); }};
    events->listening.wait().value();
  }

  [[nodiscard]] std::string address() const { return "127.0.0.1:" + std::to_string(port); }

  [[nodiscard]] std::shared_ptr<ThriftTransport> unopened() const {
    if (medium == Medium::tcp) return std::make_shared<ThriftTransport>(address());
    if (medium == Medium::unix_socket) return std::make_shared<ThriftUnixTransport>(path);
    return std::make_shared<ThriftTlsTransport>(trusting, address());
  }

  [[nodiscard]] std::shared_ptr<wire::TSocket> thrifts_own() const {
    if (medium == Medium::tcp) return std::make_shared<wire::TSocket>("127.0.0.1", port);
    if (medium == Medium::unix_socket) return std::make_shared<wire::TSocket>(path);
    wire::TSSLSocketFactory factory;
    factory.loadTrustedCertificates(certificate.c_str());
    factory.authenticate(true);
    return factory.createSocket("127.0.0.1", port);
  }

  [[nodiscard]] ThriftProtocol open(const std::shared_ptr<wire::TTransport>& socket) const {
    socket->open();
    return binary->getProtocol(framed->getTransport(socket));
  }

  static std::string call(const ThriftProtocol& client, const std::string& text) {
    write_call(*client, text);
    return read_call(*client);
  }

  template <class Call>
  static std::optional<Failure::TTransportExceptionType> failure_of(Call attempt) {
    try {
      attempt();
      return std::nullopt;
    } catch (const Failure& failure) {
      return failure.getType();
    }
  }

  Medium medium;
  Scratch scratch;
  std::string path = scratch.path() / "socket";
  int port = 0;
  std::string certificate = write_certificate(scratch, "IP:127.0.0.1");
  TlsContext serving_context = TlsContext::server(certificate, certificate);
  TlsContext trusting = TlsContext::client({certificate});
  std::shared_ptr<wire::TTransportFactory> framed =
      std::make_shared<wire::TFramedTransportFactory>();
  std::shared_ptr<coding::TProtocolFactory> binary =
      std::make_shared<coding::TBinaryProtocolFactory>();
  std::shared_ptr<HoldingEcho> echo = std::make_shared<HoldingEcho>();
  std::shared_ptr<ThriftEvents> events = std::make_shared<ThriftEvents>();
  std::string large = std::string(1'000'000, 'e');
  Channel<std::string> errors{16};
  Runtime runtime{Options{.workers = 2}};
  std::unique_ptr<apache::thrift::server::TServer> server;
  std::jthread serving;
};

class ThriftOver : public ThriftEnds {
 protected:
  ThriftOver() : ThriftEnds{GetParam()} {}
};

INSTANTIATE_TEST_SUITE_P(, ThriftOver,
                         testing::Values(Medium::tcp, Medium::unix_socket, Medium::tls),
                         testing::PrintToStringParamName());

TEST_P(ThriftOver, ThriftsOwnClientIsServed) {
  start();
  const ThriftProtocol client = open(thrifts_own());
  EXPECT_TRUE(call(client, large) == large);
  EXPECT_EQ(call(client, "small"), "small");
}

TEST_P(ThriftOver, ThriftsOwnServerIsCalledAndCalledAgainAfterAClose) {
  start_thrifts_own();
  const auto socket = unopened();
  for (int i = 0; i < 2; ++i) {
    EXPECT_FALSE(socket->isOpen());
    EXPECT_TRUE(runtime.run([&] { return call(open(socket), large); }) == large);
    socket->close();
  }
}

TEST_P(ThriftOver, BothEndsAnswerAsATSocket) {
  const auto expect_described = [this](wire::TSocket& socket) {
    const bool is_unix = medium == Medium::unix_socket;
    EXPECT_EQ(socket.getPeerAddress(), is_unix ? "" : "127.0.0.1");
    EXPECT_THAT(socket.getOrigin(), testing::StartsWith(is_unix ? path : "127.0.0.1:"));
    EXPECT_GE(socket.getSocketFD(), 0);
    const auto* secure = dynamic_cast<ThriftTlsTransport*>(&socket);
    EXPECT_EQ(secure != nullptr && secure->native_handle() != nullptr, medium == Medium::tls);
  };
  events->inspect = expect_described;
  start();
  const auto socket = unopened();
  EXPECT_EQ(call(open(socket), "who"), "who");
  expect_described(*socket);
}

TEST_P(ThriftOver, AnInterruptedCallClosesItsConnection) {
  start();
  const auto socket = unopened();
  const auto held = [&] { return failure_of([&] { call(open(socket), "hold"); }); };
  auto caller = runtime.spawn(held);
  echo->holding.wait().value();
  caller.cancel();
  EXPECT_EQ(caller.join(), Failure::INTERRUPTED);
  EXPECT_FALSE(socket->isOpen());

  socket->open();
  const Deadline limit{5ms};
  EXPECT_EQ(held(), Failure::TIMED_OUT);
  EXPECT_FALSE(socket->isOpen());
}

TEST_P(ThriftOver, ACloseEndsAnotherFibersWriteToAPeerThatDoesNotRead) {
  start();
  const auto socket = unopened();
  write_call(*open(socket), "hold");
  const std::vector<std::uint8_t> flood(too_much_to_buffer);
  auto writer = runtime.spawn(
      [&] { return failure_of([&] { socket->write(flood.data(), too_much_to_buffer); }); });
  pollfd room{socket->getSocketFD(), POLLOUT, 0};
  hold_until([&] { return ::poll(&room, 1, 0) == 0; });
  socket->close();
  EXPECT_EQ(writer.join(), Failure::NOT_OPEN);
}

TEST_P(ThriftOver, StopClosesIdleConnectionsAndFinishesARequest) {
  start();
  const auto idle = unopened();
  EXPECT_EQ(call(open(idle), "once"), "once");
  auto busy = runtime.spawn([&] { return call(open(unopened()), "hold"); });
  echo->holding.wait().value();
  server->stop();
  EXPECT_FALSE(idle->peek());
  idle->close();
  echo->released.set();
  EXPECT_EQ(busy.join(), "hold");
  serving.join();
  EXPECT_EQ(failure_of([&] { idle->open(); }), Failure::NOT_OPEN);
  EXPECT_FALSE(errors.try_recv());
}

TEST_P(ThriftOver, ARequestPastTheLimitIsReported) {
  start({.max_message = 1000});
  EXPECT_TRUE(failure_of([&] { call(open(unopened()), std::string(2000, 'e')); }));
  EXPECT_TRUE(errors.recv());
}

TEST_P(ThriftOver, APoolReplacesASocketWithAnUnreadReplyOrAClosedPeer) {
  using Socket = std::shared_ptr<ThriftTransport>;
  start();
  ConnectionPool<Socket> pool{[&] { return unopened(); }, &ThriftTransport::is_quiet};
  const auto ask = [&](const Socket& socket) {
    return Result<bool>{call(open(socket), "a") == "a"};
  };
  EXPECT_EQ(pool.use(ask), true);
  EXPECT_EQ(pool.use(ask), true);
  EXPECT_EQ(pool.stats().dead, 0U);
  pool.use([&](const Socket& socket) {
    write_call(*open(socket), "unread");
    return Result<bool>{socket->peek()};  // which takes it from the kernel
  });
  EXPECT_EQ(pool.use(ask), true);
  EXPECT_EQ(pool.stats().dead, 1U);
  pool.use([&](const Socket& socket) {
    server->stop();
    return wait_readable(socket->getSocketFD());
  });
  EXPECT_FALSE(pool.acquire().value()->get()->isOpen());
  EXPECT_EQ(pool.stats().dead, 2U);
}

TEST(ThriftUnix, AnOpenStreamGoesByItsListenersNameAndIsNotOpenedAgain) {
  const std::string name = "@hearth-thrift-" + std::to_string(::getpid());
  UnixListener listener = UnixListener::bind(name).value();
  ThriftUnixTransport near{UnixStream::connect(name).value()};
  EXPECT_EQ(near.getOrigin(), name);
  EXPECT_EQ(ThriftUnixTransport{listener.accept().value()}.getOrigin(), name);
  EXPECT_EQ(ThriftUnixTransport{UnixStream::pair().value().first}.getPeerAddress(), "");
  near.close();
  EXPECT_THROW(near.open(), wire::TTransportException);
}

using ThriftTls = ThriftEnds;

TEST_F(ThriftTls, AClientRefusesABadCertificateAndTheServerReportsItAndGoesOn) {
  start();
  const auto refusal = [&](const TlsContext& context, const std::string& to) {
    ThriftTlsTransport socket{context, to};
    const std::string message = message_of<Failure>([&] { socket.open(); });
    EXPECT_FALSE(socket.isOpen());
    EXPECT_THAT(errors.recv().value(), testing::HasSubstr("TLS"));
    return message;
  };
  EXPECT_THAT(refusal(TlsContext::client(), address()), testing::HasSubstr("signed certificate"));
  EXPECT_THAT(refusal(trusting, "localhost:" + std::to_string(port)),
              testing::HasSubstr("mismatch"));
  EXPECT_EQ(call(open(unopened()), "next"), "next");
}

TEST_F(ThriftTls, AClientWithoutTlsIsNotServed) {
  start();
  EXPECT_TRUE(failure_of([&] { call(open(std::make_shared<ThriftTransport>(address())), "a"); }));
  EXPECT_THAT(errors.recv().value(), testing::HasSubstr("TLS"));
}

TEST_F(ThriftTls, AServerMayDemandAClientsCertificate) {
  SSL_CTX_set_verify(serving_context.native_handle(),
                     SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_load_verify_locations(serving_context.native_handle(), certificate.c_str(), nullptr);
  start();
  EXPECT_TRUE(failure_of([&] { call(open(unopened()), "nameless"); }));
  EXPECT_THAT(errors.recv().value(), testing::HasSubstr("certificate"));
  SSL_CTX_use_certificate_chain_file(trusting.native_handle(), certificate.c_str());
  SSL_CTX_use_PrivateKey_file(trusting.native_handle(), certificate.c_str(), SSL_FILETYPE_PEM);
  EXPECT_EQ(call(open(unopened()), "named"), "named");
}

TEST_F(ThriftTls, AHandshakeWithASilentServerObeysCancellationAndDeadlines) {
  TcpListener silent = TcpListener::bind("127.0.0.1:0").value();
  port = silent.local_address().port();
  const auto opening = [&] { return failure_of([&] { unopened()->open(); }); };
  auto client = runtime.spawn(opening);
  TcpStream accepted = silent.accept().value();
  EXPECT_TRUE(read_text(accepted));
  client.cancel();
  EXPECT_EQ(client.join(), Failure::INTERRUPTED);
  const Deadline limit{5ms};
  EXPECT_EQ(opening(), Failure::TIMED_OUT);
}

TEST_F(ThriftTls, AClientThatIsSilentInTheHandshakeIsDroppedAtTheIdleTime) {
  start({.idle_time = 5ms, .request_time = forever});
  TcpStream silent = TcpStream::connect(address()).value();
  EXPECT_EQ(read_text(silent), "");
  server->stop();
  serving.join();
  EXPECT_FALSE(errors.try_recv());
}

TEST_F(ThriftTls, AClientThatIsSilentInTheHandshakeHoldsUpNeitherOthersNorStop) {
  start();
  TcpStream silent = TcpStream::connect(address()).value();
  silent.write_all(bytes("\x16\x03"));
  EXPECT_EQ(call(open(unopened()), "other"), "other");
  server->stop();
  serving.join();
  EXPECT_FALSE(errors.try_recv());
}

TEST_F(ThriftTls, AClientSaysGoodbyeButExpectsNoneAndNeverReopensInTheClear) {
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  port = listener.local_address().port();
  const auto connect = [&] {
    auto far = runtime.spawn(
        [&] { return TlsStream::accept(serving_context, listener.accept().value()).value(); });
    auto near =
        std::make_unique<ThriftTlsTransport>(TlsStream::connect(trusting, address()).value());
    return std::pair{std::move(near), far.join()};
  };
  auto [dropped, told] = connect();
  dropped.reset();
  EXPECT_EQ(read_text(told), "");

  auto [left, leaving] = connect();
  leaving.close();
  std::vector<std::uint8_t> room(10'000);
  EXPECT_EQ(left->read(room.data(), 10'000), 0U);
  left->close();
  EXPECT_THROW(left->open(), Failure);
}

TEST_F(ThriftTls, InputThatTlsHoldsIsPending) {
  Connection tcp;
  auto accepting =
      runtime.spawn([&] { return TlsStream::accept(serving_context, std::move(tcp.far)).value(); });
  ThriftTlsTransport near{TlsStream::connect(trusting, std::move(tcp.near), "127.0.0.1").value()};
  TlsStream far = accepting.join();
  far.write_all(pattern(5001));
  std::vector<std::uint8_t> room(5000);
  near.readAll(room.data(), 5000);
  EXPECT_TRUE(near.hasPendingDataToRead());
  EXPECT_FALSE(near.is_quiet());
  near.readAll(room.data(), 1);
  EXPECT_TRUE(near.is_quiet());
}

}  // namespace
}  // namespace hearth::test
