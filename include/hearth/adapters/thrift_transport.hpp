/// @file
/// Apache Thrift's socket, on hearth. Link Thrift 0.14 or later.
#pragma once

#include <sys/socket.h>
#include <thrift/transport/TSocket.h>
#include <thrift/transport/TTransportException.h>
#include <thrift/transport/TVirtualTransport.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <hearth/adapters/detail/thrift_layers.hpp>
#include <hearth/buffered.hpp>
#include <hearth/detail/cancellation_test.hpp>
#include <hearth/error.hpp>
#include <hearth/tcp.hpp>
#include <span>
#include <string>
#include <utility>

namespace hearth {

/// Sets the most bytes in a message that a client reads, on `transport` and on each framed,
/// buffered or header transport under it. Thrift's own limits are about 16 MB for a frame and 100
/// MiB for a message, and at most 2 GiB. Call it between messages.
///
///     hearth::set_thrift_max_message(*protocol->getTransport(), 256 << 20);
inline void set_thrift_max_message(apache::thrift::transport::TTransport& transport,
                                   std::uint32_t max_message) {
  detail::ThriftLayers layers;
  layers.add(transport);
  layers.set_limits(max_message, max_message, detail::ThriftLayers::Chosen::goes);
}

/// Takes the place of `TSocket`, under the same framed, buffered or header transport. A call
/// suspends only its fiber. A deadline throws a `TTransportException` of type `TIMED_OUT`, and a
/// cancellation one of type `INTERRUPTED`. Any failure closes the connection, since a late reply
/// would be taken for the next call's.
///
/// It is a `TSocket`, for code that asks one about its peer. `getPeerHost()` gives the numeric
/// address, since a lookup would block the worker. `TSocket`'s timeouts and its other settings for
/// opening have no effect, and the descriptor stays this object's.
///
///     auto socket = std::make_shared<hearth::ThriftTransport>("127.0.0.1:9090");
///     CalculatorClient client{std::make_shared<TBinaryProtocol>(
///         std::make_shared<TFramedTransport>(socket))};
///     socket->open();
class ThriftTransport
    : public apache::thrift::transport::TVirtualTransport<ThriftTransport,
                                                          apache::thrift::transport::TSocket> {
 public:
  /// A client, which open() connects to `host:port`.
  explicit ThriftTransport(std::string address) : address_{std::move(address)} {}

  /// Speaks over a connection that is already open.
  explicit ThriftTransport(TcpStream stream)
      : address_{stream.peer_address().to_string()}, stream_{std::move(stream)} {
    describe_connection();
  }

  ThriftTransport(const ThriftTransport&) = delete;
  ThriftTransport& operator=(const ThriftTransport&) = delete;
  ~ThriftTransport() override { withdraw_descriptor(); }

  /// Connects, unless it is open.
  void open() override {
    if (isOpen()) return;
    stream_ = check(TcpStream::connect(address_));
    reader_ = BufferedReader<TcpStream>{stream_, read_ahead};
    describe_connection();
  }

  /// May be called from another fiber, to end a read or a write, but not during open().
  void close() override {
    withdraw_descriptor();
    stream_.close();
  }

  /// Whether it is connected.
  [[nodiscard]] bool isOpen() const override { return stream_.is_open(); }

  /// Waits for data. False at the end of the stream.
  bool peek() override {
    const auto first = reader_.peek(1);
    return first.error() != Errc::end_of_stream && !check(first).empty();
  }

  /// Whether a read would find data without waiting.
  bool hasPendingDataToRead() override {
    return isOpen() && (!reader_.buffered().empty() || TSocket::hasPendingDataToRead());
  }

  /// Reads some bytes, or none at the end of the stream.
  std::uint32_t read(std::uint8_t* into, std::uint32_t size) override {
    if (size == 0 || (size < read_ahead && !peek())) return 0;
    const std::size_t count = check(reader_.read(std::as_writable_bytes(std::span{into, size})));
    if (count > allowance_) fail(std::make_error_code(std::errc::message_size));
    allowance_ -= count;
    return static_cast<std::uint32_t>(count);
  }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): TVirtualTransport calls it

  /// Reads exactly `size` bytes.
  std::uint32_t readAll(std::uint8_t* into, std::uint32_t size) {
    if (size > allowance_) fail(std::make_error_code(std::errc::message_size));
    return apache::thrift::transport::readAll(*this, into, size);
  }

  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  /// Writes all of the bytes.
  void write(const std::uint8_t* from, std::uint32_t size) override {
    const Result<void> sent = stream_.write_all(std::as_bytes(std::span{from, size}));
    if (!sent) fail(sent.error());
  }

  /// Writes some of the bytes.
  std::uint32_t write_partial(const std::uint8_t* from, std::uint32_t size) override {
    return static_cast<std::uint32_t>(check(stream_.write(std::as_bytes(std::span{from, size}))));
  }

  /// The other end's address.
  [[nodiscard]] const std::string getOrigin() const override {  // NOLINT(*-const-return-type)
    return address_;
  }

 private:
  friend class ThriftServer;
  using Failure = apache::thrift::transport::TTransportException;

  // A frame's length and its body then take one system call between them.
  static constexpr std::size_t read_ahead = 4096;

  // TSocket's accessors are not virtual, and answer from these members.
  void describe_connection() {
    if (!stream_.is_open()) return;
    sockaddr_storage native{};
    socklen_t size = sizeof native;
    auto* as_any = reinterpret_cast<sockaddr*>(&native);
    if (::getpeername(stream_.native_handle(), as_any, &size) == 0) setCachedAddress(as_any, size);
    const Address peer = stream_.peer_address();
    const std::string text = peer.to_string();
    const std::size_t bracket = peer.is_ipv6() ? 1 : 0;
    peerHost_ = peerAddress_ = text.substr(bracket, text.rfind(':') - (2 * bracket));
    peerPort_ = peer.port();
    socket_ = stream_.native_handle();  // last: if a constructor throws, ~TSocket closes it
  }

  // Before `stream_` closes it. Two fibers may do so at once.
  void withdraw_descriptor() noexcept {
    std::atomic_ref{socket_}.store(THRIFT_INVALID_SOCKET, std::memory_order_relaxed);
  }

  void close_gracefully() noexcept {
    withdraw_descriptor();
    stream_.close_gracefully();
  }

  template <class T>
  T check(Result<T> result) {
    if (!result) fail(result.error());
    return std::move(*result);
  }

  static bool is_cancellation(const std::exception& thrown) noexcept {
    const auto* failure = dynamic_cast<const Failure*>(&thrown);
    return failure != nullptr && failure->getType() == Failure::INTERRUPTED;
  }

  [[noreturn]] void fail(std::error_code error) {
    if (!is_servers_) close();
    Failure::TTransportExceptionType type = Failure::NOT_OPEN;
    if (error == std::errc::timed_out) type = Failure::TIMED_OUT;
    if (error == std::errc::operation_canceled) type = Failure::INTERRUPTED;
    if (error == std::errc::message_size) type = Failure::CORRUPTED_DATA;
    if (type == Failure::INTERRUPTED) detail::expect_cancellation(&is_cancellation);
    throw Failure{type, address_ + ": " + error.message()};
  }

  std::string address_;
  TcpStream stream_;
  BufferedReader<TcpStream> reader_{stream_, read_ahead};
  bool is_servers_ = false;           // a ThriftServer closes it, gracefully
  std::size_t allowance_ = SIZE_MAX;  // the bytes that may still be read
};

}  // namespace hearth
