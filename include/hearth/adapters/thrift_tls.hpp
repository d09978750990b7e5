/// @file
/// Apache Thrift's socket and server, over TLS. Link Thrift 0.14 and OpenSSL 1.1.1, or later ones.
#pragma once

#include <cstddef>
#include <hearth/adapters/detail/thrift_link.hpp>
#include <hearth/adapters/thrift.hpp>
#include <hearth/adapters/thrift_transport.hpp>
#include <hearth/adapters/tls.hpp>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <utility>

namespace hearth {

namespace detail {

class TlsThriftLink final : public ThriftLink {
 public:
  explicit TlsThriftLink(TlsStream stream) : stream_{std::move(stream)} {
    if (ssl() != nullptr) peer = stream_.transport().peer_address();
  }
  ~TlsThriftLink() override { close(); }

  // Many peers leave without a goodbye, and Thrift itself notices a message that is cut short.
  Result<std::size_t> read(std::span<std::byte> buffer) override {
    const Result<std::size_t> count = stream_.read(buffer);
    return count.error() == Errc::end_of_stream ? Result<std::size_t>{0U} : count;
  }
  Result<std::size_t> write(std::span<const std::byte> data) override {
    return stream_.write(data);
  }
  Result<void> write_all(std::span<const std::byte> data) override {
    return stream_.write_all(data);
  }

  // Thrift's own server logs an error for each client that leaves without a goodbye.
  void close() override {
    stream_.try_shutdown_write();
    stream_.close();
  }
  void close_gracefully() override { stream_.close_gracefully(); }

  [[nodiscard]] int descriptor() const noexcept override {
    return ssl() != nullptr ? stream_.transport().native_handle() : -1;
  }
  [[nodiscard]] bool has_buffered_input() const override { return stream_.has_buffered_input(); }
  [[nodiscard]] SSL* ssl() const noexcept { return stream_.native_handle(); }

 private:
  TlsStream stream_;
};

}  // namespace detail

/// Takes the place of `TSSLSocket`, and is otherwise as ThriftTransport. A failure of TLS, such as
/// a certificate that is refused, throws a `TTransportException` of type `NOT_OPEN` with the cause.
///
///     auto socket = std::make_shared<hearth::ThriftTlsTransport>(hearth::TlsContext::client(),
///                                                                "search.example:9090");
class ThriftTlsTransport : public ThriftTransport {
 public:
  /// A client, which open() connects to `host:port` as TlsStream::connect() does.
  ThriftTlsTransport(const TlsContext& context, std::string address)
      : ThriftTransport{std::move(address), [context](const std::string& to) {
                          return detail::link_over<Link>(TlsStream::connect(context, to));
                        }} {}

  /// Speaks over a connection that is already open. Once closed, it cannot be opened again.
  explicit ThriftTlsTransport(TlsStream stream)
      : ThriftTransport{std::make_unique<Link>(std::move(stream))} {}

  /// For asking OpenSSL about the session, such as for the peer's certificate, while no other call
  /// is under way. It is null before the first open().
  [[nodiscard]] SSL* native_handle() const noexcept {
    const auto* link = dynamic_cast<const Link*>(link_.get());
    return link != nullptr ? link->ssl() : nullptr;
  }

 private:
  using Link = detail::TlsThriftLink;
};

/// Takes the place of a `TThreadedServer` on a `TSSLServerSocket`. The transport that event
/// handlers and processor factories get is a ThriftTlsTransport.
///
/// Thrift's clients put off the handshake until their first call, so a connection counts as idle
/// until that is over: ThriftServerOptions::idle_time bounds it, and stop() ends it at once. If TLS
/// itself fails it, ServerOptions::on_error gets a `std::system_error`.
class ThriftTlsServer : public ThriftServer {
 public:
  /// As ThriftServer's, with a context from TlsContext::server().
  template <class Processor>
  ThriftTlsServer(Runtime& runtime, const std::shared_ptr<Processor>& processor,
                  TcpListener listener, TlsContext context,
                  const std::shared_ptr<apache::thrift::transport::TTransportFactory>& transports,
                  const std::shared_ptr<apache::thrift::protocol::TProtocolFactory>& protocols,
                  ThriftServerOptions options = {})
      : ThriftServer{runtime,    processor, std::move(listener),
                     transports, protocols, std::move(options)},
        context_{std::move(context)} {}

 private:
  void handle_tcp(TcpStream stream) override {
    const Address peer = stream.peer_address();
    Result<TlsStream> secure =
        while_idle([&] { return TlsStream::accept(context_, std::move(stream)); });
    if (secure) return handle(std::make_shared<ThriftTlsTransport>(std::move(*secure)));
    const std::error_code error = secure.error();
    if (error.category() == tls_category() || error.category() == certificate_category()) {
      throw std::system_error{error, peer.to_string()};
    }
  }

  TlsContext context_;
};

}  // namespace hearth
