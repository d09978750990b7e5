/// @file
/// TLS over a TCP connection. Link OpenSSL 1.1.1 or later.
#pragma once

#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <hearth/adapters/tls_context.hpp>
#include <hearth/deadline.hpp>
#include <hearth/error.hpp>
#include <hearth/mutex.hpp>
#include <hearth/result.hpp>
#include <hearth/tcp.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace hearth {

namespace detail {

// OpenSSL works on memory alone, and the waits happen between its calls. It keeps its errors in a
// thread-local queue, which a fiber that waited inside it could leave behind.
class TlsSession {
 public:
  static constexpr std::size_t record_bytes = 16384;

  TlsSession(const TlsContext& context, TcpStream connection)
      : transport{std::move(connection)}, ssl_{SSL_new(context.native_handle()), SSL_free} {
    if (!ssl_) throw std::bad_alloc{};
    SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (SSL_get_rbio(ssl()) == nullptr || SSL_get_wbio(ssl()) == nullptr) throw std::bad_alloc{};
  }

  [[nodiscard]] SSL* ssl() const noexcept { return ssl_.get(); }

  // For the reading side: repeats `call`, feeding it, until it succeeds. 0 is the peer's goodbye.
  template <class Call>
  Result<std::size_t> receive(Call call) {
    for (;;) {
      const Result<std::size_t> count = attempt(call);
      // A writer at work sends whatever this left. Waiting for it could mean waiting for a peer
      // that waits for this read.
      if (const std::unique_lock turn{sending_, std::try_to_lock}) flush();
      if (count.error() != std::errc::operation_would_block) return count;
      if (const Result<void> fed = feed(); !fed) return fed.error();
    }
  }

  // For the writing side: makes `call`, and sends what it produced.
  template <class Call>
  Result<std::size_t> send(Call call) {
    const std::lock_guard turn{sending_};
    if (torn_) return std::errc::broken_pipe;
    // A record cannot be taken back, so a deadline that has already passed must act before it.
    if (const auto allowed = transport.write({}); !allowed) return allowed;
    return attempt(call).and_then(
        [&](std::size_t count) { return flush().transform([&] { return count; }); });
  }

  Result<void> flush_in_turn() {
    const std::lock_guard turn{sending_};
    return flush();
  }

  void tear() {
    const std::lock_guard turn{sending_};
    torn_ = true;
  }

  TcpStream transport;

 private:
  using Chunk = std::array<std::byte, record_bytes + 512>;

  template <class Call>
  Result<std::size_t> attempt(Call& call) {
    const std::lock_guard lock{mutex_};
    if (fatal_) return fatal_;
    ERR_clear_error();
    const int outcome = call(ssl());
    if (outcome > 0) return static_cast<std::size_t>(outcome);
    const int kind = SSL_get_error(ssl(), outcome);
    if (kind == SSL_ERROR_WANT_READ) return std::errc::operation_would_block;
    if (kind == SSL_ERROR_ZERO_RETURN) return std::size_t{0};
    fatal_ = take_tls_error();
    const long verdict = SSL_get_verify_result(ssl());
    if (verdict != X509_V_OK && SSL_get_verify_mode(ssl()) != SSL_VERIFY_NONE) {
      fatal_ = {static_cast<int>(verdict), certificate_category()};
    }
    return fatal_;
  }

  Result<void> feed() {
    Chunk chunk;
    const Result<std::size_t> count = transport.read(chunk);
    if (!count) return count.error();
    if (*count == 0) return Errc::end_of_stream;
    const std::lock_guard lock{mutex_};
    if (BIO_write(SSL_get_rbio(ssl()), chunk.data(), static_cast<int>(*count)) > 0) return {};
    return fatal_ = std::make_error_code(std::errc::not_enough_memory);
  }

  // Under `sending_`.
  Result<void> flush() {
    for (Chunk chunk; !torn_;) {
      std::unique_lock lock{mutex_};
      const int count = BIO_read(SSL_get_wbio(ssl()), chunk.data(), int{sizeof chunk});
      lock.unlock();
      if (count <= 0) return {};
      const Result<void> sent = transport.write_all({chunk.data(), static_cast<unsigned>(count)});
      torn_ = !sent;
      if (torn_) return sent;
    }
    return std::errc::broken_pipe;
  }

  Mutex sending_;  // keeps records in order, and guards `torn_`
  bool torn_ = false;
  Mutex mutex_;  // guards the rest, and is never held while waiting for the network
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  std::error_code fatal_;
};

}  // namespace detail

/// An encrypted connection. One fiber may read while another writes. Calls obey deadlines and
/// cancellation as Stream's do: a read that fails loses nothing, and after a write that fails
/// part-way, later writes fail. Other errors are in tls_category() or certificate_category(). A
/// moved-from one is closed.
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
  /// empty one is `std::errc::invalid_argument`.
  [[nodiscard]] static Result<TlsStream> connect(const TlsContext& context, TcpStream transport,
                                                 std::string_view host) {
    // OpenSSL takes a leading dot to mean any name under it.
    if (host.empty() || host.starts_with('.') || host.find('\0') != std::string_view::npos) {
      return std::errc::invalid_argument;
    }
    TlsStream stream{context, std::move(transport)};
    SSL* ssl = stream.native_handle();
    std::string name{host};
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name.c_str()) != 1 &&
        (SSL_set1_host(ssl, name.c_str()) != 1 ||
         SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data()) !=
             1)) {
      return detail::take_tls_error();
    }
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
    if (auto allowed = session_->transport.read({}); !allowed || buffer.empty()) return allowed;
    return session_->receive(
        [&](SSL* ssl) { return SSL_read(ssl, buffer.data(), some_of(buffer)); });
  }

  /// Writes up to 16 KiB of `data`.
  Result<std::size_t> write(std::span<const std::byte> data) {
    if (!session_) return std::errc::bad_file_descriptor;
    if (data.empty()) return session_->transport.write(data);
    const Result<std::size_t> count =
        session_->send([&](SSL* ssl) { return SSL_write(ssl, data.data(), some_of(data)); });
    return count == 0U ? Result<std::size_t>{std::errc::broken_pipe} : count;
  }

  /// Writes all of `data`.
  Result<void> write_all(std::span<const std::byte> data) {
    std::size_t done = 0;
    do {
      const Result<std::size_t> count = write(data.subspan(done));
      if (!count && done != 0) session_->tear();
      if (!count) return count.error();
      done += *count;
    } while (done < data.size());
    return {};
  }

  /// Says goodbye, which tells the peer that nothing was cut off. Reads go on.
  Result<void> shutdown_write() {
    if (!session_) return std::errc::bad_file_descriptor;
    return session_->send([](SSL* ssl) { return SSL_shutdown(ssl) < 0 ? -1 : 1; })
        .and_then([&](std::size_t /*count*/) {
          session_->tear();  // to OpenSSL, a later write would be fatal to the reads too
          return session_->transport.shutdown_write();
        });
  }

  /// Says goodbye, and then does as Stream::close_gracefully().
  void close_gracefully(std::chrono::nanoseconds linger = std::chrono::seconds{1}) {
    const Shield shield;
    const Deadline limit{linger};
    shutdown_write();
    if (session_) session_->transport.close_gracefully(linger);
  }

  /// As Handle::close(). It says no goodbye.
  void close() noexcept {
    if (session_) session_->transport.close();
  }

  /// The connection underneath, for its addresses and options. It must not have been moved from.
  [[nodiscard]] TcpStream& transport() const noexcept { return session_->transport; }

  /// For asking OpenSSL about the session, while no other call is under way.
  [[nodiscard]] SSL* native_handle() const noexcept { return session_ ? session_->ssl() : nullptr; }

 private:
  TlsStream(const TlsContext& context, TcpStream transport)
      : session_{std::make_unique<detail::TlsSession>(context, std::move(transport))} {}

  static int some_of(std::span<const std::byte> bytes) noexcept {
    return static_cast<int>(std::min(bytes.size(), detail::TlsSession::record_bytes));
  }

  static Result<TlsStream> shake_hands(TlsStream stream, int (*side)(SSL*)) {
    const Result<std::size_t> done = stream.session_->receive(side);
    if (done == 0U) return Errc::end_of_stream;
    return done.and_then([&](std::size_t /*count*/) { return stream.session_->flush_in_turn(); })
        .transform([&] { return std::move(stream); });
  }

  std::unique_ptr<detail::TlsSession> session_;
};

}  // namespace hearth
