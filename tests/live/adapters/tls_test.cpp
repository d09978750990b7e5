#include <gmock/gmock.h>
#include <openssl/conf.h>

#include <deque>
#include <hearth/adapters/tls.hpp>

#include "support/certificate.hpp"
#include "support/footprint.hpp"
#include "support/live.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

class Tls : public Live {
 protected:
  struct Sides {
    Result<TlsStream> client;
    Result<TlsStream> server;
  };

  Sides shake_hands(const TlsClientOptions& trust, std::string_view host) {
    return shake_hands(TlsContext::server(certificate, certificate), TlsContext::client(trust),
                       host);
  }

  Sides shake_hands(const TlsContext& serving, const TlsContext& asking, std::string_view host) {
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

TEST_P(Tls, ANameMayEndInADot) {
  const Sides sides = shake_hands({certificate}, "a.test.");
  ASSERT_TRUE(sides.client);
  EXPECT_STREQ(SSL_get_servername(sides.server.value().native_handle(), TLSEXT_NAMETYPE_host_name),
               "a.test");
  for (const std::string_view host : {"b.test.", "a.test.."}) {
    EXPECT_EQ(shake_hands({certificate}, host).client.error(),
              refused(X509_V_ERR_HOSTNAME_MISMATCH));
  }
  EXPECT_EQ(shake_hands({certificate}, ".").client.error(), std::errc::invalid_argument);
  for (const char* names : {"DNS:*.b.test", "DNS:a.b.test."}) {
    write_certificate(scratch, names);
    EXPECT_TRUE(shake_hands({certificate}, "a.b.test.").client) << names;
  }
}

TEST_P(Tls, TheSystemsSettingsAreTightenedAndNeverLoosened) {
  const auto minimums_under = [&](const std::string& setting) {
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, nullptr);
    const std::string file = scratch.write(
        "openssl.cnf", "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\n" + setting);
    EXPECT_EQ(CONF_modules_load_file(file.c_str(), nullptr, 0), 1);
    const TlsContext asking = TlsContext::client({certificate});
    const TlsContext serving = TlsContext::server(certificate, certificate);
    CONF_modules_finish();
    return std::vector{SSL_CTX_get_min_proto_version(asking.native_handle()),
                       SSL_CTX_get_min_proto_version(serving.native_handle())};
  };
  EXPECT_THAT(minimums_under("MinProtocol=TLSv1.3\n"), testing::Each(TLS1_3_VERSION));
  EXPECT_THAT(minimums_under("MinProtocol=TLSv1\n"), testing::Each(TLS1_2_VERSION));
  EXPECT_THAT(minimums_under("MinProtocol=None\n"), testing::Each(TLS1_2_VERSION));
}

TEST_P(Tls, AContextsOwnChecksOfTheHostStillApply) {
  write_certificate(scratch, "DNS:*.b.test");
  const TlsContext asking = TlsContext::client({certificate});
  X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(asking.native_handle()),
                                  X509_CHECK_FLAG_NO_WILDCARDS);
  EXPECT_EQ(
      shake_hands(TlsContext::server(certificate, certificate), asking, "a.b.test").client.error(),
      refused(X509_V_ERR_HOSTNAME_MISMATCH));
}

TEST_P(Tls, CallsBehindAStuckWriterObeyDeadlinesAndCancellation) {
  Sides sides = connected();
  TlsStream& stream = sides.client.value();
  const std::vector<std::byte> data(too_much_to_buffer);
  auto writer = runtime().spawn([&] { return stream.write_all(data); });
  EXPECT_TRUE(read_text(sides.server.value()));
  const std::vector<std::function<std::error_code()>> calls{
      [&] { return stream.write(bytes("x")).error(); },
      [&] { return stream.write_all(bytes("x")).error(); },
      [&] { return stream.shutdown_write().error(); }};
  for (const auto& call : calls) {
    auto waiter = runtime().spawn(call);
    run([&] {
      const Deadline limit{5ms};
      EXPECT_EQ(call(), std::errc::timed_out);
    });
    waiter.cancel();
    EXPECT_EQ(waiter.join(), std::errc::operation_canceled);
  }
  EXPECT_TRUE(sides.server->write_all(bytes("reads go on")));
  EXPECT_EQ(read_text(stream), "reads go on");
  run([&] { stream.close_gracefully(5ms); });
  EXPECT_EQ(writer.join().error(), std::errc::bad_file_descriptor);
}

TEST_P(Tls, NoWriteFallsWithinAnothersWriteAll) {
  Sides sides = connected();
  const std::vector<std::byte> data = pattern(too_much_to_buffer);
  auto first = runtime().spawn([&] { return sides.client.value().write_all(data); });
  std::array<std::byte, 1> start{};
  EXPECT_EQ(sides.server.value().read(start), 1U);
  auto second = runtime().spawn(
      [&] { return sides.client->write_all(bytes("!")) && sides.client->shutdown_write(); });
  std::vector<std::byte> expected{data.begin() + 1, data.end()};
  expected.push_back(std::byte{'!'});
  EXPECT_TRUE(read_to_end(*sides.server) == expected);
  EXPECT_TRUE(first.join());
  EXPECT_TRUE(second.join());
}

TEST_P(Tls, AReaderDoesNotWaitForRoomForItsAlert) {
  Sides sides = connected();
  TcpStream& underneath = sides.client.value().transport();
  const std::vector<std::byte> filler(too_much_to_buffer);
  sides.server.value().transport().write_all(bytes("not a record of any kind"));
  run([&] {
    for (bool has_room = true; has_room;) {
      const Deadline limit{100ms};
      has_room = underneath.write(filler).has_value();
    }
    while (::send(underneath.native_handle(), filler.data(), filler.size(), MSG_DONTWAIT) > 0) {
    }
    EXPECT_EQ(read_text(*sides.client).error().category(), tls_category());
  });
}

TEST_P(Tls, ARecordMayComeAndBeReadInPieces) {
  Sides sides = connected();
  EXPECT_TRUE(sides.client.value().write_all(bytes("in pieces")));
  // The record is taken from under the server, and sent again a byte at a time.
  std::array<std::byte, SSL3_RT_HEADER_LENGTH> header{};
  TcpStream& underneath = sides.server.value().transport();
  ASSERT_TRUE(underneath.read_exact(header));
  std::vector<std::byte> record(header.size() + std::to_integer<std::size_t>(header.back()));
  std::ranges::copy(header, record.begin());
  ASSERT_TRUE(underneath.read_exact(std::span{record}.subspan(header.size())));
  std::array<std::byte, 3> start{};
  for (const std::byte& byte : record) {
    {
      const Deadline limit{1ms};
      EXPECT_EQ(sides.server->read(start).error(), std::errc::timed_out);
    }
    EXPECT_TRUE(sides.client->transport().write_all({&byte, 1}));
  }
  EXPECT_EQ(sides.server->read(start), start.size());
  EXPECT_TRUE(sides.server->write_all(bytes("meanwhile")));
  EXPECT_EQ(read_text(*sides.server), "pieces");
}

TEST_P(Tls, AnIdleConnectionHoldsNoRecordBuffersAtEitherEnd) {
  if (!can_measure_memory() || ::sysconf(_SC_PAGESIZE) > 4096) GTEST_SKIP();
  const TlsContext serving = TlsContext::server(certificate, certificate);
  const TlsContext asking = TlsContext::client({certificate});
  // A session keeps its keys, and those of OpenSSL 3.5's default are as large as a buffer.
  ASSERT_EQ(SSL_CTX_set1_groups_list(asking.native_handle(), "X25519"), 1);
  const std::vector<std::byte> data(100'000);
  std::vector<std::byte> sink(data.size());  // the servers take turns with it
  const auto receive = [&](TlsStream& stream) {
    for (std::size_t got = 0; got < data.size();) got += stream.read(sink).value();
  };
  std::deque<TlsStream> clients;  // as in a pool, with no call under way
  std::vector<Task<void>> servers;
  const auto add = [&](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      Connection tcp;
      servers.push_back(runtime().spawn([&, far = std::move(tcp.far)]() mutable {
        TlsStream stream = TlsStream::accept(serving, std::move(far)).value();
        receive(stream);
        stream.write_all(data);
        stream.read(sink);
      }));
      clients.push_back(TlsStream::connect(asking, std::move(tcp.near), "a.test").value());
      clients.back().write_all(data);
      std::vector<std::byte> reply(data.size());
      for (std::size_t got = 0; got < data.size();) got += clients.back().read(reply).value();
    }
  };
  constexpr std::size_t pairs = 200;
  add(50);
  const std::size_t heap = heap_in_use();
  const std::size_t resident = memory_resident();
  add(pairs);
  // For both ends, with less to spare than one buffer. The sessions of OpenSSL 3.2 are larger.
  constexpr std::size_t most = std::size_t{OPENSSL_VERSION_NUMBER < 0x30200000 ? 48 : 63} << 10U;
  constexpr std::size_t most_stack = std::size_t{20} << 10U;
  EXPECT_LT(heap_in_use(), heap + (pairs * most));
  EXPECT_LT(memory_resident(), resident + (pairs * (most + most_stack)));
}

}  // namespace
}  // namespace hearth::test
