/// @file
/// Certificates and settings for TLS. Link OpenSSL 1.1.1 or later.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <filesystem>
#include <hearth/detail/lasting.hpp>
#include <memory>
#include <string>
#include <system_error>

namespace hearth {

namespace detail {

class TlsCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "hearth.tls"; }

  [[nodiscard]] std::string message(int value) const override {
    const char* reason = ERR_reason_error_string(static_cast<unsigned>(value));
    return std::string{"TLS: "} + (reason != nullptr ? reason : "unknown failure");
  }
};

class CertificateCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "hearth.certificate"; }

  [[nodiscard]] std::string message(int value) const override {
    return std::string{"the peer's certificate was refused: "} +
           X509_verify_cert_error_string(value);
  }
};

}  // namespace detail

/// The category of OpenSSL's own errors. A value is what `ERR_get_error` returned.
inline const std::error_category& tls_category() noexcept {
  return detail::lasting<detail::TlsCategory>();
}

/// The category of refused certificates. A value is one of OpenSSL's `X509_V_ERR_` constants.
inline const std::error_category& certificate_category() noexcept {
  return detail::lasting<detail::CertificateCategory>();
}

namespace detail {

// The queue is the thread's, so no wait may come between the call that failed and this one.
inline std::error_code take_tls_error() noexcept {
  const unsigned long first = ERR_get_error();
  ERR_clear_error();
  if (first == 0) return std::make_error_code(std::errc::protocol_error);
  if (ERR_GET_LIB(first) == ERR_LIB_SYS) return {ERR_GET_REASON(first), std::generic_category()};
  return {static_cast<int>(first), tls_category()};
}

}  // namespace detail

/// Whom a TLS client trusts.
struct TlsClientOptions {
  /// A PEM file of the authorities to trust. By default, the system's.
  std::filesystem::path authorities{};

  /// Accepts any certificate for any host, which lets anyone on the path read the traffic.
  bool insecure_skip_verification = false;
};

/// What many TlsStreams share. It allows TLS 1.2 and later, unless the system's configuration of
/// OpenSSL is stricter. Copies share one context, and a stream keeps its own alive. Making one
/// reads files, so do it at start-up or inside blocking().
class TlsContext {
 public:
  /// For connecting. Throws `std::system_error`, naming a file that cannot be used.
  static TlsContext client(const TlsClientOptions& options = {}) {
    const TlsContext context{TLS_client_method()};
    SSL_CTX* native = context.native_handle();
    if (options.insecure_skip_verification) return context;
    SSL_CTX_set_verify(native, SSL_CTX_get_verify_mode(native) | SSL_VERIFY_PEER, nullptr);
    if (options.authorities.empty()) {
      check(SSL_CTX_set_default_verify_paths(native), "the system's authorities");
    } else {
      check(SSL_CTX_load_verify_locations(native, options.authorities.c_str(), nullptr),
            "the authorities in " + options.authorities.string());
    }
    return context;
  }

  /// For accepting, from PEM files. Throws `std::system_error`, naming one that cannot be used.
  static TlsContext server(const std::filesystem::path& certificate_chain,
                           const std::filesystem::path& private_key) {
    const TlsContext context{TLS_server_method()};
    SSL_CTX* native = context.native_handle();
    check(SSL_CTX_use_certificate_chain_file(native, certificate_chain.c_str()),
          "the certificate in " + certificate_chain.string());
    const std::string key = "the private key in " + private_key.string();
    check(SSL_CTX_use_PrivateKey_file(native, private_key.c_str(), SSL_FILETYPE_PEM), key);
    check(SSL_CTX_check_private_key(native), key);
    return context;
  }

  /// For further settings, before the first stream. A callback set on it must not wait.
  [[nodiscard]] SSL_CTX* native_handle() const noexcept { return native_.get(); }

 private:
  explicit TlsContext(const SSL_METHOD* method)
      : native_{(ERR_clear_error(), SSL_CTX_new(method)), SSL_CTX_free} {
    check(native_ ? 1 : 0, "OpenSSL");
    if (SSL_CTX_get_min_proto_version(native_.get()) < TLS1_2_VERSION) {
      SSL_CTX_set_min_proto_version(native_.get(), TLS1_2_VERSION);
    }
    SSL_CTX_set_options(native_.get(), SSL_OP_NO_RENEGOTIATION);
    // An encrypted key is an error, not a prompt on the server's terminal.
    SSL_CTX_set_default_passwd_cb(native_.get(), [](char*, int, int, void*) { return 0; });
  }

  static void check(int outcome, const std::string& what) {
    if (outcome != 1)
      throw std::system_error{detail::take_tls_error(), "hearth: cannot use " + what};
  }

  std::shared_ptr<SSL_CTX> native_;
};

}  // namespace hearth
