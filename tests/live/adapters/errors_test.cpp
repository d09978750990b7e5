// The errors that the adapters give their libraries.
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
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

template <class Next>
boost::system::error_code error_of_reading(Next& next) {
  BeastStream adapted{next};
  std::array<char, 1> byte{};
  boost::system::error_code error;
  adapted.read_some(boost::asio::buffer(byte), error);
  return error;
}

TEST(Adapters, BeastsErrorsEqualAsiosNamesAndBoosts) {
  namespace asio = boost::asio;
  namespace errc = boost::system::errc;
  Connection tcp;
  {
    const Deadline limit{0s};
    EXPECT_EQ(error_of_reading(tcp.near), asio::error::timed_out);
    EXPECT_EQ(error_of_reading(tcp.near), errc::timed_out);
  }
  Runtime runtime{Options{.workers = 1}};
  auto reader = runtime.spawn([&] { return error_of_reading(tcp.near); });
  reader.cancel();
  const boost::system::error_code cancelled = reader.join();
  EXPECT_EQ(cancelled, asio::error::operation_aborted);
  EXPECT_EQ(cancelled, errc::operation_canceled);

  const linger abruptly{1, 0};
  ::setsockopt(tcp.far.native_handle(), SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
  tcp.far.close();
  const boost::system::error_code reset = error_of_reading(tcp.near);
  EXPECT_EQ(reset, asio::error::connection_reset);
  EXPECT_EQ(reset, errc::connection_reset);
  EXPECT_EQ(std::error_code{reset}, std::errc::connection_reset);
  BeastStream adapted{tcp.near};
  boost::system::error_code error;
  asio::write(adapted, asio::buffer("late"), error);
  EXPECT_EQ(error, asio::error::broken_pipe);
  tcp.near.close();
  EXPECT_EQ(error_of_reading(tcp.near), asio::error::bad_descriptor);
}

TEST(Adapters, BeastTellsAnEndFromOneThatCutTheDataShort) {
  struct Fixed {
    Result<std::size_t> read(std::span<std::byte> /*buffer*/) const { return outcome; }
    Result<std::size_t> outcome;
  };
  const Fixed ended{std::size_t{0}};
  const Fixed cut{Errc::end_of_stream};
  const Fixed native{std::error_code{ECONNABORTED, std::system_category()}};
  EXPECT_EQ(error_of_reading(ended), boost::asio::error::eof);
  EXPECT_EQ(error_of_reading(cut), boost::system::errc::protocol_error);
  EXPECT_EQ(error_of_reading(native), boost::asio::error::connection_aborted);
}

}  // namespace
}  // namespace hearth::test
