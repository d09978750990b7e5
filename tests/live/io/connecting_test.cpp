// Making TCP connections, and their settings.
#include <netinet/tcp.h>
#include <sys/syscall.h>

#include "io/socket/connect.hpp"
#include "support/impersonate.hpp"
#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Connecting, 1U);

// A listener whose backlog is full, and which so answers nobody.
struct Silent {
  Silent() {
    do {
      const Deadline limit{50ms};
      queued.push_back(TcpStream::connect(listener.local_address()));
    } while (queued.back());
  }

  TcpListener listener = TcpListener::bind("127.0.0.1:0", {.backlog = 1}).value();
  std::vector<Result<TcpStream>> queued;
};

Address unused_address() { return TcpListener::bind(own_loopback()).value().local_address(); }

TEST_P(Connecting, PassesOverAddressesThatAreSilentOrRefuse) {
  const Silent silent;
  const TcpListener live = TcpListener::bind("127.0.0.1:0").value();
  const std::array addresses{silent.listener.local_address(), unused_address(),
                             live.local_address()};
  const auto reached = [&] { return detail::connect_to_any(addresses).value().peer; };
  EXPECT_EQ(run(reached), live.local_address());
  EXPECT_EQ(reached(), live.local_address()) << "on a plain thread";
}

using ConnectingWithoutIpv6 = OnTheRealKernel;

TEST_F(ConnectingWithoutIpv6, PassesOverAnAddressOfThatFamily) {
  in_own_process([] {
    forbid(SYS_socket, EAFNOSUPPORT, ArgumentIs{0, AF_INET6});
    const TcpListener live = TcpListener::bind("127.0.0.1:0").value();
    const Address ipv4 = live.local_address();
    const Address ipv6 = Address::parse("[::1]:" + std::to_string(ipv4.port())).value();
    EXPECT_EQ(detail::connect_to_any(std::array{ipv6, ipv6}).error(),
              std::errc::address_family_not_supported);
    EXPECT_EQ(detail::connect_to_any(std::array{ipv6, ipv4}).value().peer, ipv4);
  });
}

TEST_P(Connecting, ReportsWhyNoAddressAnswered) {
  const Silent silent;
  run([&] {
    EXPECT_EQ(detail::connect_to_any(std::array{unused_address(), unused_address()}).error(),
              std::errc::connection_refused);
    const Deadline limit{20ms};
    EXPECT_EQ(detail::connect_to_any(std::array{silent.listener.local_address(), unused_address()})
                  .error(),
              std::errc::timed_out);
  });
}

// Linux walks through its ports in small steps, so this many tries come to that one several times.
TEST(ConnectingToNobody, NeverJoinsASocketToItself) {
  const TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  TcpStream client = TcpStream::connect(listener.local_address()).value();
  const Address clients_port = client.local_address();
  const linger reset{1, 0};
  ::setsockopt(client.native_handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  client.close();
  for (int i = 0; i < scaled(60'000); ++i) {
    const Result<TcpStream> stream = TcpStream::connect(clients_port);
    ASSERT_TRUE(!stream || stream->local_address() != clients_port) << i;
  }
}

TEST(KeepAlive, IsOnByDefaultAndAnAdoptedSocketKeepsItsOwn) {
  Connection tcp;
  for (const TcpStream* end : {&tcp.near, &tcp.far}) {
    EXPECT_EQ(end->option(SOL_SOCKET, SO_KEEPALIVE), 1);
    EXPECT_EQ(end->option(IPPROTO_TCP, TCP_KEEPIDLE), 60);
  }
  tcp.near.set_keep_alive(7s).value();
  tcp.far.set_keep_alive(std::nullopt).value();
  const auto again = [](TcpStream& end) { return TcpStream::adopt(end.release().value()).value(); };
  EXPECT_EQ(again(tcp.near).option(IPPROTO_TCP, TCP_KEEPIDLE), 7);
  EXPECT_EQ(again(tcp.far).option(SOL_SOCKET, SO_KEEPALIVE), 1);
}

}  // namespace
}  // namespace hearth::test
