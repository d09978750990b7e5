// A server whose calls of accept fail.
#include <sys/syscall.h>

#include "support/impersonate.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using AcceptErrors = OnTheRealKernel;

#ifdef __x86_64__
constexpr std::array peers_errors{EOPNOTSUPP, ENETDOWN, EPROTO, EPERM, ETIMEDOUT, ECONNABORTED};

// Gives each of those, and then a connection.
long accept_after_errors(const greg_t* registers) {
  static std::atomic<std::size_t> calls = 0;
  if (const std::size_t call = calls++; call < peers_errors.size()) return -peers_errors.at(call);
  const long fd = ::syscall(SYS_accept, registers[REG_RDI], registers[REG_RSI], registers[REG_RDX]);
  return fd < 0 ? -errno : fd;
}

TEST_F(AcceptErrors, AServerOutlivesTheErrorsOfQueuedConnections) {
  in_own_process([] {
    impersonate<accept_after_errors>(SYS_accept4, std::nullopt);
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    const detail::os::Fd client = connect_plainly(listener.local_address());
    Server server;
    bool is_served = false;
    const auto handler = [&](TcpStream /*stream*/) { is_served = true, server.shutdown(); };
    EXPECT_TRUE(Runtime{{.workers = 1}}.run([&] { return server.serve(listener, handler); }));
    EXPECT_TRUE(is_served);
  });
}
#endif

TEST_F(AcceptErrors, AnAcceptThatAlwaysFailsIsReportedAndHangsNothing) {
  in_own_process([] {
    forbid(SYS_accept4, EOPNOTSUPP);
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    Server server;
    const auto serve = [&] { return server.serve(listener, [](TcpStream /*stream*/) {}); };
    EXPECT_EQ(Runtime{{.workers = 1}}.run(serve).error(), std::errc::operation_not_supported);
  });
}

}  // namespace
}  // namespace hearth::test
