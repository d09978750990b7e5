#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <csignal>
#include <vector>

#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Tcp, 1U, 2U, 8U);

constexpr std::errc closed = std::errc::bad_file_descriptor;

TEST_P(Tcp, EchoesOnManyConnections) {
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const Task<void> server = runtime().spawn([&] {
    Scope scope;
    while (Result<TcpStream> accepted = listener.accept()) {
      scope.spawn([stream = std::move(*accepted)]() mutable {
        for (std::string text; !(text = read_text(stream).value_or("")).empty();) {
          stream.write_all(bytes(text));
        }
      });
    }
  });
  run([&] {
    Scope scope;
    for (int client = 0; client < 40; ++client) {
      scope.spawn([&, client] {
        TcpStream stream = TcpStream::connect(listener.local_address().to_string()).value();
        EXPECT_EQ(stream.peer_address(), listener.local_address());
        for (int i = 0; i < scaled(100); ++i) {
          const std::string text = std::to_string((client * 1000) + i);
          ASSERT_TRUE(stream.write_all(bytes(text)));
          ASSERT_EQ(read_text(stream), text);
        }
      });
    }
    scope.join();
  });
}

TEST_P(Tcp, CarriesMoreThanItsBuffersBetweenAFiberAndAThread) {
  Connection connection;
  const std::vector<std::byte> data = pattern(too_much_to_buffer);
  Task<bool> reader = runtime().spawn([&] { return read_to_end(connection.far) == data; });
  EXPECT_TRUE(connection.near.write_all(data));
  connection.near.close();
  EXPECT_TRUE(reader.join());
}

TEST_P(Tcp, SeesAnEndThatArrivedWithTheLastBytes) {
  for (int i = 0; i < 50; ++i) {
    Connection connection;
    Task<std::size_t> reader = runtime().spawn([&] { return read_to_end(connection.far).size(); });
    compute_for(i * 4us);
    connection.near.write_all(bytes("last"));
    connection.near.close();
    ASSERT_EQ(reader.join(), 4U);
  }
}

// All the bytes come before the wait that their one edge ends, and a read stops at the mark.
TEST_P(Tcp, ReadsTheBytesBehindAnUrgentMark) {
  Connection connection;
  const int near = connection.near.native_handle();
  const int far = connection.far.native_handle();
  run([&] {
    const PinGuard pin;
    const auto time_out = [&] {
      const Deadline limit{5ms};
      return read_text(connection.far).error() == std::errc::timed_out;
    };
    ASSERT_TRUE(time_out());
    send_plainly(near, "x");
    this_fiber::sleep_for(2ms);
    ASSERT_EQ(read_text(connection.far), "x");
    ASSERT_EQ(::send(near, "abc!", 4, MSG_OOB), 4);
    send_plainly(near, "def");
    char urgent = 0;
    hold_until([&] { return ::recv(far, &urgent, 1, MSG_OOB) == 1; });
    this_fiber::sleep_for(2ms);
    EXPECT_EQ(read_text(connection.far), "abc");
    EXPECT_EQ(read_text(connection.far), "def");
  });
}

TEST(TcpDefaults, ReachConnectionsThatWereQueuedBeforeTheirListenerWasAdopted) {
  const int inherited = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in name{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof name;
  ASSERT_EQ(::bind(inherited, reinterpret_cast<sockaddr*>(&name), size), 0);
  ASSERT_EQ(::listen(inherited, 8), 0);
  ASSERT_EQ(::getsockname(inherited, reinterpret_cast<sockaddr*>(&name), &size), 0);
  const Address address =
      Address::parse("127.0.0.1:" + std::to_string(ntohs(name.sin_port))).value();
  const std::array before{connect_plainly(address), connect_plainly(address)};
  TcpListener listener = TcpListener::adopt(inherited).value();
  const std::array after{connect_plainly(address), connect_plainly(address)};
  for (std::size_t i = 0; i < before.size() + after.size(); ++i) {
    const TcpStream stream = listener.accept().value();
    EXPECT_EQ(stream.option(IPPROTO_TCP, TCP_NODELAY), 1) << i;
    EXPECT_EQ(stream.option(SOL_SOCKET, SO_KEEPALIVE), 1) << i;
  }
}

TEST(TcpDefaults, AReleasedSocketGivesNoControlMessage) {
  Connection connection;
  const detail::os::Fd released{connection.far.release().value()};
  send_plainly(connection.near.native_handle(), "x");
  char byte = 0;
  iovec part{&byte, 1};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  EXPECT_EQ(::recvmsg(released.get(), &message, 0), 1);
  EXPECT_EQ(message.msg_flags & MSG_CTRUNC, 0);
}

TEST_P(Tcp, ReportsRefusalsAndBadAddresses) {
  run([] {
    TcpListener listener = TcpListener::bind(own_loopback()).value();
    const Address address = listener.local_address();
    EXPECT_EQ(TcpListener::bind(address).error(), std::errc::address_in_use);
    listener.close();
    EXPECT_EQ(TcpStream::connect(address).error(), std::errc::connection_refused);
    EXPECT_EQ(TcpStream::connect("127.0.0.1").error(), std::errc::invalid_argument);
    EXPECT_EQ(listener.accept().error(), closed);
    EXPECT_EQ(TcpStream{}.write(bytes("x")).error(), closed);
  });
}

TEST_P(Tcp, DeadlinesAndCancellationEndEveryWait) {
  Connection connection;
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const auto within_a_limit = [&] {
    const Deadline limit{1ms};
    EXPECT_EQ(read_text(connection.far).error(), std::errc::timed_out);
    EXPECT_EQ(listener.accept().error(), std::errc::timed_out);
  };
  run(within_a_limit);
  within_a_limit();
  auto reader = runtime().spawn([&] { return read_text(connection.far).error(); });
  auto acceptor = runtime().spawn([&] { return listener.accept().error(); });
  std::this_thread::sleep_for(1ms);
  reader.cancel();
  acceptor.cancel();
  EXPECT_EQ(reader.join(), std::errc::operation_canceled);
  EXPECT_EQ(acceptor.join(), std::errc::operation_canceled);
}

TEST_P(Tcp, AReadThatTimesOutAsDataArrivesLosesNoByte) {
  Connection connection;
  const std::vector<std::byte> data = pattern(static_cast<std::size_t>(scaled(3000)));
  Task<std::vector<std::byte>> reader = runtime().spawn([&] {
    std::vector<std::byte> received;
    std::array<std::byte, 16> buffer{};
    for (int i = 0; received.size() < data.size(); ++i) {
      const Deadline limit{(1 + (i % 60)) * 1us};
      const Result<std::size_t> count = connection.far.read(buffer);
      EXPECT_TRUE(count || count.error() == std::errc::timed_out);
      received.insert(received.end(), buffer.data(), buffer.data() + count.value_or(0U));
    }
    return received;
  });
  for (std::size_t i = 0; i < data.size(); ++i) {
    compute_for((i % 40) * 1us);
    connection.near.write_all(std::span{data}.subspan(i, 1));
  }
  EXPECT_EQ(reader.join(), data);
}

// Nothing but these long runs is left to end a read.
TEST_P(Tcp, AReadEndsOnAWorkerThatIsNeverIdle) {
  runtime().set_policy(Policy::parse("never-migrate"));
  const Task<void> busy = runtime().spawn({.worker = 0}, [] {
    while (!this_fiber::cancelled()) compute_for(30us), this_fiber::yield();
  });
  Connection connection;
  const Task<void> echo = runtime().spawn({.worker = 0}, [&] {
    while (read_text(connection.far) == "x") connection.far.write_all(bytes("y"));
  });
  for (int i = 0; i < 100; ++i) {
    compute_for(i * 10us);
    connection.near.write_all(bytes("x")).value();
    ASSERT_EQ(read_text(connection.near), "y");
  }
}

TEST_P(Tcp, ReadsOnAWorkerThatIsBusyWithLongRunsLoseNoByte) {
  std::array<Connection, 6> connections;
  const std::vector<std::byte> data = pattern(static_cast<std::size_t>(scaled(400)));
  const Task<void> busy = runtime().spawn({.worker = 0}, [] {
    while (!this_fiber::cancelled()) compute_for(30us), this_fiber::yield();
  });
  std::vector<Task<std::vector<std::byte>>> readers;
  for (Connection& connection : connections) {
    readers.push_back(runtime().spawn({.worker = 0}, [&] {
      std::vector<std::byte> received;
      std::array<std::byte, 16> buffer{};
      for (int i = 0; received.size() < data.size(); ++i) {
        const Deadline limit{i % 4 == 0 ? (i % 200) * 1us : 1h};
        const Result<std::size_t> count = connection.far.read(buffer);
        EXPECT_TRUE(count || count.error() == std::errc::timed_out);
        received.insert(received.end(), buffer.data(), buffer.data() + count.value_or(0U));
        compute_for(30us);
      }
      return received;
    }));
  }
  for (std::size_t i = 0; i < data.size(); ++i) {
    compute_for((i % 16) * 40us);
    for (Connection& each : connections) each.near.write_all(std::span{data}.subspan(i, 1));
  }
  for (auto& reader : readers) EXPECT_EQ(reader.join(), data);
}

TEST_P(Tcp, AWriteThatFailsPartWayFailsLaterOnes) {
  Connection connection;
  const std::vector<std::byte> data = pattern(too_much_to_buffer);
  run([&] {
    connection.near.write(bytes("")).value();
    Task<std::error_code> writer = spawn([&] { return connection.near.write_all(data).error(); });
    EXPECT_TRUE(read_text(connection.far));
    writer.cancel();
    EXPECT_EQ(writer.join(), std::errc::operation_canceled);
    EXPECT_EQ(connection.near.write(bytes("x")).error(), std::errc::broken_pipe);
  });
}

TEST_P(Tcp, ConcurrentWritersDoNotInterleave) {
  constexpr std::size_t size = 3 << 20;
  Connection connection;
  const Task<void> writers = runtime().spawn([&] {
    Scope scope;
    for (const std::byte mark : {std::byte{1}, std::byte{2}, std::byte{3}}) {
      scope.spawn([&, mark] { connection.near.write_all(std::vector(size, mark)); });
    }
    scope.join();
    connection.near.close();
  });
  std::vector<std::byte> all = run([&] { return read_to_end(connection.far); });
  ASSERT_EQ(all.size(), 3 * size);
  EXPECT_EQ(std::ranges::unique(all).begin() - all.begin(), 3);
}

TEST_P(Tcp, CloseEndsRacingReadsAndThePeerSeesIt) {
  for (int i = 0; i < scaled(300); ++i) {
    Connection connection;
    const auto read = [&] { return read_text(connection.far).error(); };
    std::array readers{runtime().spawn(read), runtime().spawn(read)};
    const std::jthread thread{[&] { EXPECT_EQ(read(), closed); }};
    compute_for((i % 100) * 2us);
    i % 2 == 0 ? connection.far.close() : run([&] { connection.far.close(); });
    for (auto& reader : readers) ASSERT_EQ(reader.join(), closed);
    ASSERT_EQ(read_text(connection.near), "");
  }
}

TEST_P(Tcp, TheInterruptedReaderMayDestroyTheStreamUnderItsCloser) {
  run([] {
    for (int i = 0; i < scaled(300); ++i) {
      Connection connection;
      auto owned = std::make_unique<TcpStream>(std::move(connection.far));
      TcpStream* stream = owned.get();
      auto reader = spawn([mine = std::move(owned)] { return read_text(*mine).error(); });
      if (i % 2 == 0) this_fiber::sleep_for(50us);
      stream->close();
      ASSERT_EQ(reader.join(), closed);
    }
  });
}

TEST_P(Tcp, AReusedDescriptorNumberGetsOnlyItsOwnData) {
  run([] {
    for (int i = 0; i < scaled(300); ++i) {
      Connection connection;
      const std::string text = std::to_string(i);
      auto reader = spawn([&] { return read_text(connection.far); });
      this_fiber::yield();
      connection.near.write_all(bytes(text));
      ASSERT_EQ(reader.join(), text);
      reader = spawn([&] { return read_text(connection.far); });
      this_fiber::yield();
      connection.near.write_all(bytes("left in flight"));
      connection.far.close();
    }
  });
}

TEST_P(Tcp, ADeadPeerGivesAnErrorAndNoSignal) {
  Connection connection;
  connection.far.close();
  const std::error_code error = run([&] {
    Result<void> sent;
    while (sent) sent = connection.near.write_all(bytes("anyone?"));
    return sent.error();
  });
  EXPECT_TRUE(error == std::errc::broken_pipe || error == std::errc::connection_reset);
}

TEST_P(Tcp, AcceptSurvivesRunningOutOfDescriptors) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const TcpStream client = TcpStream::connect(listener.local_address()).value();
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{.rlim_cur = 3, .rlim_max = usual.rlim_max};
  run([&] {
    ::setrlimit(RLIMIT_NOFILE, &none);
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < 3; ++i)
      EXPECT_EQ(listener.accept().error(), std::errc::too_many_files_open);
    EXPECT_GE(Clock::now() - start, 20ms) << "a loop that retries must not spin";
    ::setrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_EQ(listener.accept().value().peer_address(), client.local_address());
  });
}

TEST_P(Tcp, ConstantSignalsCauseNoErrorOrEarlyWake) {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {};
  ::sigaction(SIGUSR1, &action, nullptr);
  std::vector<pthread_t> threads{::pthread_self()};
  for (unsigned worker = 0; worker < GetParam().workers; ++worker) {
    threads.push_back(runtime().spawn({.worker = worker}, &::pthread_self).join());
  }
  const std::jthread profiler{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      for (const pthread_t thread : threads) ::pthread_kill(thread, SIGUSR1);
      std::this_thread::sleep_for(100us);
    }
  }};
  Connection connection;
  Task<void> echo = runtime().spawn([&] {
    for (int i = 0; i < 50; ++i) {
      const std::string text = read_text(connection.far).value();
      const Clock::time_point start = Clock::now();
      this_fiber::sleep_for(500us).value();
      EXPECT_GE(Clock::now() - start, 500us);
      connection.far.write_all(bytes(text)).value();
    }
  });
  for (int i = 0; i < 50; ++i) {
    ASSERT_TRUE(connection.near.write_all(bytes("ping")));
    ASSERT_EQ(read_text(connection.near), "ping");
  }
  echo.join();
}

}  // namespace
}  // namespace hearth::test
