// What the adapters' libraries throw.
#include <boost/asio/read.hpp>
#include <hearth/adapters/beast.hpp>
#include <hearth/adapters/thrift_transport.hpp>

#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

TEST(Adapters, TheirLibrarysCancellationIsNoUnhandledExceptionButOthersAre) {
  std::atomic<int> reported = 0;
  Runtime runtime{
      Options{.on_unhandled_exception = [&](const std::exception_ptr& /*thrown*/) { ++reported; }}};
  Connection tcp;
  BeastStream beast{tcp.near};
  ThriftTransport thrift{std::move(tcp.far)};
  std::array<std::uint8_t, 1> byte{};
  const auto reports_of = [&](auto body) {
    static_cast<void>(runtime.spawn(body));  // cancelled, and not joined
    return reported.exchange(0);
  };
  EXPECT_EQ(reports_of([&] { boost::asio::read(beast, boost::asio::buffer(byte)); }), 0);
  EXPECT_EQ(reports_of([&] {
              EXPECT_ANY_THROW(beast.read_some(boost::asio::buffer(byte)));
              throw std::runtime_error{"another fault"};
            }),
            1);
  EXPECT_EQ(reports_of([&] { thrift.read(byte.data(), 1); }), 0);
}

}  // namespace
}  // namespace hearth::test
