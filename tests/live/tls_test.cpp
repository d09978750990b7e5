#include <gmock/gmock.h>
#include <openssl/pem.h>

#include <hearth/adapters/tls.hpp>

#include "support/live.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

// A self-signed certificate for `names`, with its key in the same file.
std::string write_certificate(Scratch& scratch, const char* names, long seconds_left = 3600) {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key{
      EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr,
                                   std::array<unsigned char, 32>{1}.data(), 32),
      EVP_PKEY_free};
  const std::unique_ptr<X509, decltype(&X509_free)> certificate{X509_new(), X509_free};
  X509* x = certificate.get();
  X509_set_version(x, 2);
  X509_gmtime_adj(X509_getm_notBefore(x), -7200);
  X509_gmtime_adj(X509_getm_notAfter(x), seconds_left);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(x), "O", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("test"), -1, -1, 0);
  X509_set_issuer_name(x, X509_get_subject_name(x));
  X509_set_pubkey(x, key.get());
  X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names);
  X509_add_ext(x, extension, -1);
  X509_EXTENSION_free(extension);
  X509_sign(x, key.get(), nullptr);
  const std::string path = scratch.write("certificate.pem", "");
  const std::unique_ptr<BIO, decltype(&BIO_free)> file{BIO_new_file(path.c_str(), "w"), BIO_free};
  PEM_write_bio_X509(file.get(), x);
  PEM_write_bio_PrivateKey(file.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  return path;
}

class Tls : public Live {
 protected:
  struct Sides {
    Result<TlsStream> client;
    Result<TlsStream> server;
  };

  Sides shake_hands(const TlsClientOptions& trust, std::string_view host) {
    const TlsContext serving = TlsContext::server(certificate, certificate);
    const TlsContext asking = TlsContext::client(trust);
    Connection tcp;
    auto server = runtime().spawn([&] { return TlsStream::accept(serving, std::move(tcp.far)); });
    auto client = run([&] { return TlsStream::connect(asking, std::move(tcp.near), host); });
    return {std::move(client), server.join()};
  }

  Sides connected() { return shake_hands({certificate}, "a.test"); }

  static std::error_code refused(int why) { return {why, certificate_category()}; }

  Scratch scratch;
  std::string certificate = write_certificate(scratch, "DNS:a.test,DNS:localhost,IP:127.0.0.2");
};

INSTANTIATE_TEST_SUITE_P(, Tls, on_workers(1U, 8U), testing::PrintToStringParamName());

TEST_P(Tls, AClientVerifiesTheCertificateAndTheHostByDefault) {
  EXPECT_TRUE(connected().client);
  EXPECT_TRUE(shake_hands({certificate}, "127.0.0.2").client);
  const Sides untrusted = shake_hands({}, "a.test");
  EXPECT_EQ(untrusted.client.error(), refused(X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT));
  EXPECT_EQ(untrusted.server.error().category(), tls_category());  // it was told why
  EXPECT_EQ(shake_hands({certificate}, "b.test").client.error(),
            refused(X509_V_ERR_HOSTNAME_MISMATCH));
  EXPECT_EQ(shake_hands({certificate}, "127.0.0.3").client.error(),
            refused(X509_V_ERR_IP_ADDRESS_MISMATCH));
  for (const std::string_view host : {"", ".test"}) {
    EXPECT_EQ(shake_hands({certificate}, host).client.error(), std::errc::invalid_argument);
  }
  EXPECT_TRUE(shake_hands({.insecure_skip_verification = true}, "b.test").client);
  write_certificate(scratch, "DNS:a.test", -60);
  EXPECT_THAT(connected().client.error().message(), testing::HasSubstr("expired"));
}

TEST_P(Tls, ConnectingByAddressChecksThatAddressesHost) {
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const TlsContext serving = TlsContext::server(certificate, certificate);
  const auto server = runtime().spawn([&] {
    while (Result<TcpStream> tcp = listener.accept()) TlsStream::accept(serving, std::move(*tcp));
  });
  const TlsContext asking = TlsContext::client({certificate});
  const std::string port = std::to_string(listener.local_address().port());
  EXPECT_TRUE(TlsStream::connect(asking, "localhost:" + port));
  EXPECT_EQ(TlsStream::connect(asking, "127.0.0.1:" + port).error(),
            refused(X509_V_ERR_IP_ADDRESS_MISMATCH));
}

TEST_P(Tls, BothSidesWriteAndReadAtOnce) {
  Sides sides = connected();
  const std::vector<std::byte> data = pattern(too_much_to_buffer / (sanitized() ? 8 : 1));
  run([&] {
    Scope scope;
    for (TlsStream* side : {&sides.client.value(), &sides.server.value()}) {
      scope.spawn([&, side] { EXPECT_TRUE(side->write_all(data) && side->shutdown_write()); });
      scope.spawn([&, side] { EXPECT_TRUE(read_to_end(*side) == data); });
    }
    scope.join();
  });
}

TEST_P(Tls, ADeadlineThatTransferredNothingLosesNothing) {
  Sides sides = connected();
  run([&] {
    {
      const Deadline limit{1ms};
      EXPECT_EQ(read_text(sides.client.value()).error(), std::errc::timed_out);
      EXPECT_EQ(sides.server->write_all(bytes("late")).error(), std::errc::timed_out);
    }
    EXPECT_TRUE(sides.server->write_all(bytes("hello")));
    EXPECT_EQ(read_text(*sides.client), "hello");
  });
}

TEST_P(Tls, AWriteThatFailsPartWayFailsLaterOnes) {
  Sides sides = connected();
  const std::vector<std::byte> data = pattern(too_much_to_buffer);
  auto writer = runtime().spawn([&] { return sides.client.value().write_all(data); });
  EXPECT_TRUE(read_text(sides.server.value()));
  writer.cancel();
  EXPECT_EQ(writer.join().error(), std::errc::operation_canceled);
  EXPECT_EQ(sides.client->write_all(bytes("more")).error(), std::errc::broken_pipe);
}

TEST_P(Tls, ReadsGoOnAfterAGoodbyeAndARefusedWrite) {
  Sides sides = connected();
  EXPECT_TRUE(sides.client.value().shutdown_write());
  EXPECT_EQ(sides.client->write_all(bytes("more")).error(), std::errc::broken_pipe);
  EXPECT_EQ(read_text(sides.server.value()), "");
  EXPECT_TRUE(sides.server->write_all(bytes("reply")));
  EXPECT_EQ(read_text(*sides.client), "reply");
}

TEST_P(Tls, AnEndWithoutAGoodbyeIsAnErrorAndSoIsTampering) {
  Sides cut = connected();
  cut.server.value().close();
  EXPECT_EQ(read_text(cut.client.value()).error(), Errc::end_of_stream);

  Sides forged = connected();
  forged.server.value().transport().write_all(bytes("not a record of any kind"));
  EXPECT_EQ(read_text(forged.client.value()).error().category(), tls_category());
}

}  // namespace
}  // namespace hearth::test
