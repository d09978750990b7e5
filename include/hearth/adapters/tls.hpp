/// @file
/// TLS over a TCP connection. Link OpenSSL 1.1.1 or later.
#pragma once

#include <openssl/x509v3.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <hearth/adapters/detail/tls_session.hpp>
#include <hearth/adapters/tls_context.hpp>
#include <hearth/deadline.hpp>
#include <hearth/error.hpp>
#include <hearth/result.hpp>
#include <hearth/tcp.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace hearth {

/// An encrypted connection. Any number of fibers may use it at once: reads take turns, and so do
/// writes. Calls obey deadlines and cancellation as Stream's do, while they wait for their turn
/// too: a read that fails loses nothing, and after a write that fails part-way, later writes fail.
/// Other errors are in tls_category() or certificate_category(). A moved-from one is closed.
/// An idle connection holds no record buffers.
///
///     auto context = hearth::TlsContext::client();
///     hearth::Result<hearth::TlsStream> stream = hearth::TlsStream::connect(context, "host:443");
class TlsStream {
 public:
  /// Connects to `host:port`, and verifies that the server's certificate is for that host.
  [[nodiscard]] static Result<TlsStream> connect(const TlsContext& context,
                                                 std::string_view address) {
    std::string_view host = address.substr(0, address.rfind(':'));
    host.remove_prefix(std::min(host.size(), host.find_first_not_of(" \t[")));
    host = host.substr(0, host.find_first_of("%]"));
    return TcpStream::connect(address).and_then(
        [&](TcpStream transport) { return connect(context, std::move(transport), host); });
  }

  /// The same over a connection that is already open. `host` is a name or an IP address, and an
  /// empty one is `std::errc::invalid_argument`. A name may end in a dot.
  [[nodiscard]] static Result<TlsStream> connect(const TlsContext& context, TcpStream transport,
                                                 std::string_view host) {
    // OpenSSL takes a leading dot to mean any name under it.
    if (host.empty() || host.starts_with('.') || host.find('\0') != std::string_view::npos) {
      return std::errc::invalid_argument;
    }
    TlsStream stream{context, std::move(transport)};
    if (!expect_host(stream.native_handle(), std::string{host})) return detail::take_tls_error();
    return shake_hands(std::move(stream), SSL_connect);
  }

  /// Performs the server's side of the handshake. Bound it with a Deadline.
  [[nodiscard]] static Result<TlsStream> accept(const TlsContext& context, TcpStream transport) {
    return shake_hands(TlsStream{context, std::move(transport)}, SSL_accept);
  }

  /// Reads some bytes. Returns 0 once the peer has said goodbye, and fails with Errc::end_of_stream
  /// if the connection ends without that, since the data may have been cut short.
  Result<std::size_t> read(std::span<std::byte> buffer) {
    if (!session_) return std::errc::bad_file_descriptor;
    return session_->read(buffer);
  }

  /// Writes up to 16 KiB of `data`.
  Result<std::size_t> write(std::span<const std::byte> data) {
    if (!session_) return std::errc::bad_file_descriptor;
    return session_->write(data);
  }

  /// Writes all of `data`, with no other fiber's write in between.
  Result<void> write_all(std::span<const std::byte> data) {
    if (!session_) return std::errc::bad_file_descriptor;
    return session_->write_all(data);
  }

  /// Says goodbye, which tells the peer that nothing was cut off. Reads go on.
  Result<void> shutdown_write() {
    if (!session_) return std::errc::bad_file_descriptor;
    return session_->shutdown_write();
  }

  /// The same, unless it would have to wait for another write or for room. Returns whether it did.
  bool try_shutdown_write() { return session_ && session_->try_shutdown_write(); }

  /// Says goodbye, and then does as Stream::close_gracefully(). `linger` bounds the two together.
  void close_gracefully(std::chrono::nanoseconds linger = std::chrono::seconds{1}) {
    if (!session_) return;
    const auto start = std::chrono::steady_clock::now();
    const Shield shield;
    const Deadline limit{linger};
    shutdown_write();
    const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start;
    session_->transport.close_gracefully(std::max(linger, spent) - spent);
  }

  /// As Handle::close(). It says no goodbye.
  void close() noexcept {
    if (session_) session_->transport.close();
  }

  /// Whether it has taken bytes from the socket that no read has consumed, which is_quiet() misses.
  [[nodiscard]] bool has_buffered_input() const {
    return session_ && session_->has_buffered_input();
  }

  /// The connection underneath, for its addresses and options. It must not have been moved from.
  [[nodiscard]] TcpStream& transport() const noexcept { return session_->transport; }

  /// For asking OpenSSL about the session, while no other call is under way.
  [[nodiscard]] SSL* native_handle() const noexcept { return session_ ? session_->ssl() : nullptr; }

 private:
  TlsStream(const TlsContext& context, TcpStream transport)
      : session_{std::make_unique<detail::TlsSession>(context, std::move(transport))} {}

  static bool expect_host(SSL* ssl, const std::string& host) {
    X509_VERIFY_PARAM* checks = SSL_get0_param(ssl);
    SSL_set_hostflags(
        ssl, X509_VERIFY_PARAM_get_hostflags(checks) | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    // A final dot is for the resolver. The name sent to the server must not have it, and a
    // certificate seldom does.
    std::string name = host.substr(0, host.size() - (host.ends_with('.') ? 1 : 0));
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, name.c_str()) == 1) return true;
    return SSL_set1_host(ssl, name.c_str()) == 1 &&
           (name == host || SSL_add1_host(ssl, host.c_str()) == 1) &&
           SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data()) == 1;
  }

  static Result<TlsStream> shake_hands(TlsStream stream, int (*side)(SSL*)) {
    return stream.session_->shake_hands(side).transform([&] { return std::move(stream); });
  }

  std::unique_ptr<detail::TlsSession> session_;
};

}  // namespace hearth
