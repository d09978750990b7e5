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
#include <functional>
#include <hearth/adapters/detail/thrift_layers.hpp>
#include <hearth/adapters/detail/thrift_link.hpp>
#include <hearth/buffered.hpp>
#include <hearth/detail/cancellation_test.hpp>
#include <hearth/error.hpp>
#include <hearth/readiness.hpp>
#include <hearth/tcp.hpp>
#include <hearth/unix.hpp>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace hearth {

/// Sets the most bytes in a message that a client reads, on `transport` and on each framed,
/// buffered or header transport under it. Thrift's own limits are about 16 MB for a frame and 100
/// MiB for a message, and at most 2 GiB. Call it between messages.
/// A client keeps its frame buffers, unless `TFramedTransport` is given its `bufReclaimThresh`.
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
  explicit ThriftTransport(std::string address) : ThriftTransport{std::move(address), dial_tcp} {}

  /// Speaks over a connection that is already open.
  explicit ThriftTransport(TcpStream stream)
      : ThriftTransport{std::make_unique<detail::PlainThriftLink>(std::move(stream)), dial_tcp} {}

  ThriftTransport(const ThriftTransport&) = delete;
  ThriftTransport& operator=(const ThriftTransport&) = delete;
  ~ThriftTransport() override { withdraw_descriptor(); }

  /// Connects, unless it is open.
  void open() override {
    if (isOpen()) return;
    if (!dial_) fail(std::make_error_code(std::errc::not_connected));
    link_ = check(dial_(address_));
    reader_ = BufferedReader<Link>{*link_, read_ahead};
    describe_connection();
  }

  /// May be called from another fiber, to end a read or a write, but not during open().
  void close() override {
    withdraw_descriptor();
    link_->close();
  }

  /// Whether it is connected.
  [[nodiscard]] bool isOpen() const override { return link_->descriptor() >= 0; }

  /// As hearth::is_quiet(), and sees what this object has read ahead too: a ConnectionPool's check.
  [[nodiscard]] bool is_quiet() const {
    return !has_buffered_input() && hearth::is_quiet(link_->descriptor());
  }

  /// Waits for data. False at the end of the stream.
  bool peek() override {
    const auto first = reader_.peek(1);
    return first.error() != Errc::end_of_stream && !check(first).empty();
  }

  /// Whether a read would find data without waiting.
  bool hasPendingDataToRead() override {
    return isOpen() && (has_buffered_input() || TSocket::hasPendingDataToRead());
  }

  /// Reads some bytes, or none at the end of the stream.
  std::uint32_t read(std::uint8_t* into, std::uint32_t size) override {
    if (size == 0 || (size < read_ahead && !peek())) return 0;
    const std::size_t count = check(reader_.read(std::as_writable_bytes(std::span{into, size})));
    if (count > bytes_left_) fail(std::make_error_code(std::errc::message_size));
    bytes_left_ -= count;
    return static_cast<std::uint32_t>(count);
  }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): TVirtualTransport calls it

  /// Reads exactly `size` bytes.
  std::uint32_t readAll(std::uint8_t* into, std::uint32_t size) {
    if (size > bytes_left_) fail(std::make_error_code(std::errc::message_size));
    return apache::thrift::transport::readAll(*this, into, size);
  }

  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  /// Writes all of the bytes.
  void write(const std::uint8_t* from, std::uint32_t size) override {
    const Result<void> sent = link_->write_all(std::as_bytes(std::span{from, size}));
    if (!sent) fail(sent.error());
  }

  /// Writes some of the bytes.
  std::uint32_t write_partial(const std::uint8_t* from, std::uint32_t size) override {
    return static_cast<std::uint32_t>(check(link_->write(std::as_bytes(std::span{from, size}))));
  }

  /// The other end's address, or a Unix socket's path.
  [[nodiscard]] const std::string getOrigin() const override {  // NOLINT(*-const-return-type)
    return address_;
  }

 private:
  friend class ThriftServer;
  friend class ThriftTlsTransport;
  friend class ThriftUnixTransport;
  using Link = detail::ThriftLink;
  using Dial = std::function<Result<std::unique_ptr<Link>>(const std::string& address)>;
  using Failure = apache::thrift::transport::TTransportException;

  // A frame's length and its body then take one system call between them.
  static constexpr std::size_t read_ahead = 4096;

  ThriftTransport(std::string address, Dial dial)
      : address_{std::move(address)},
        dial_{std::move(dial)},
        link_{std::make_unique<detail::PlainThriftLink>(TcpStream{})} {}

  explicit ThriftTransport(std::unique_ptr<Link> link, Dial dial = nullptr)
      : address_{link->path.empty() ? link->peer.to_string() : link->path},
        dial_{std::move(dial)},
        link_{std::move(link)} {
    describe_connection();
  }

  static Result<std::unique_ptr<Link>> dial_tcp(const std::string& address) {
    return detail::link_over<detail::PlainThriftLink>(TcpStream::connect(address));
  }

  // TSocket's accessors are not virtual, and answer from these members.
  void describe_connection() {
    if (link_->descriptor() < 0) return;
    path_ = link_->path;
    if (path_.empty()) describe_peer();
    socket_ = link_->descriptor();  // last: if a constructor throws, ~TSocket closes it
  }

  void describe_peer() {
    sockaddr_storage native{};
    socklen_t size = sizeof native;
    auto* as_any = reinterpret_cast<sockaddr*>(&native);
    if (::getpeername(link_->descriptor(), as_any, &size) == 0) setCachedAddress(as_any, size);
    const std::string text = link_->peer.to_string();
    const std::size_t bracket = link_->peer.is_ipv6() ? 1 : 0;
    peerHost_ = peerAddress_ = text.substr(bracket, text.rfind(':') - (2 * bracket));
    peerPort_ = link_->peer.port();
  }

  [[nodiscard]] bool has_buffered_input() const {
    return !reader_.buffered().empty() || link_->has_buffered_input();
  }

  // Before `link_` closes it. Two fibers may do so at once.
  void withdraw_descriptor() noexcept {
    std::atomic_ref{socket_}.store(THRIFT_INVALID_SOCKET, std::memory_order_relaxed);
  }

  void close_gracefully() {
    withdraw_descriptor();
    link_->close_gracefully();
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
  Dial dial_;                   // empty if it cannot be opened again
  std::unique_ptr<Link> link_;  // never null
  BufferedReader<Link> reader_{*link_, read_ahead};
  bool is_servers_ = false;            // a ThriftServer closes it, gracefully
  std::size_t bytes_left_ = SIZE_MAX;  // the bytes that may still be read
};

/// Takes the place of a `TSocket` with a path, and is otherwise as ThriftTransport. At both ends
/// `getPath()` gives the listener's path, and the peer has no address or port.
///
///     auto socket = std::make_shared<hearth::ThriftUnixTransport>("/run/search.sock");
class ThriftUnixTransport : public ThriftTransport {
 public:
  /// A client, which open() connects to `path` as UnixStream::connect() does.
  explicit ThriftUnixTransport(const std::string& path)
      : ThriftTransport{
            path, [](const std::string& to) {
              return detail::link_over<detail::PlainThriftLink>(UnixStream::connect(to));
            }} {
    setPath(path);
  }

  /// Speaks over a connection that is already open. Once closed, it cannot be opened again.
  explicit ThriftUnixTransport(UnixStream stream)
      : ThriftTransport{std::make_unique<detail::PlainThriftLink>(std::move(stream))} {}
};

}  // namespace hearth
