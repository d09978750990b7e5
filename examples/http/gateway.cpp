// An HTTP and HTTPS gateway to Redis, with a fiber for each connection.
#include <hearth/adapters/beast.hpp>
#include <hearth/adapters/hiredis.hpp>
#include <hearth/adapters/tls.hpp>
#include <hearth/hearth.hpp>
#include <optional>

#include "common/service.hpp"
#include "http/handler.hpp"

namespace {

constexpr const char* about =
    "Serves GET, PUT and DELETE /keys/NAME from Redis, GET /health and GET /metrics.\n"
    "With --cert and --key it speaks HTTPS. A header may have up to 8 KiB, and a body 1 MiB.";

struct Gateway {
  template <class Stream>
  void converse(hearth::Server& server, Stream& stream) const {
    hearth::BeastStream adapted{stream};
    boost::beast::flat_buffer buffer{std::size_t{64} * 1024};
    const auto respond = [&](const auto& request) {
      using gateway::http::status;
      if (request.target() == "/metrics" && request.method() == gateway::http::verb::get) {
        return gateway::text_response(status::ok, runtime.prometheus_text(),
                                      "text/plain; version=0.0.4");
      }
      // An overloaded server is healthy, and must not be restarted for it.
      if (request.target() == "/health") return gateway::respond(request, redis);
      if (const auto ticket = service.admit()) return gateway::respond(request, redis);
      auto refusal = gateway::text_response(status::service_unavailable, "overloaded\n");
      refusal.set(gateway::http::field::retry_after, "1");
      return refusal;
    };
    while (request_comes(server, stream, buffer)) {
      const hearth::Deadline limit{service.request_time};
      if (!gateway::exchange(adapted, buffer, respond, [&] { return server.is_stopping(); })) break;
    }
  }

  template <class Stream>
  bool request_comes(hearth::Server& server, Stream& stream,
                     boost::beast::flat_buffer& buffer) const {
    if (buffer.size() != 0) return true;
    const hearth::Deadline limit{service.idle_time};
    const auto room = buffer.prepare(2048);
    const std::span into{static_cast<std::byte*>(room.data()), room.size()};
    buffer.commit(server.while_idle([&] { return stream.read(into); }).value_or(0));
    return buffer.size() != 0;
  }

  void handle(hearth::Server& server, hearth::TcpStream& stream) const {
    if (!tls) return converse(server, stream);
    hearth::Result<hearth::TlsStream> secure = server.while_idle([&] {
      const hearth::Deadline limit{service.request_time};
      return hearth::TlsStream::accept(*tls, std::move(stream));
    });
    if (!secure) return;
    converse(server, *secure);
    secure->close_gracefully();
  }

  const example::Service& service;
  const hearth::Runtime& runtime;
  std::optional<hearth::TlsContext> tls;
  gateway::Redis redis;
};

}  // namespace

int main(int argc, char** argv) try {
  example::Service service{.port = 8080};
  std::string redis_address = "127.0.0.1:6379";
  std::size_t pool_size = 64;
  std::chrono::milliseconds redis_time{2000};
  std::string certificate;
  std::string key;
  example::CommandLine flags{about};
  service.add_flags(flags);
  flags.add("redis", "the Redis server", redis_address);
  flags.add("pool", "the most connections to it", pool_size, 1, 10'000);
  flags.add("redis-ms", "how long it may take to answer", redis_time);
  flags.add("cert", "a PEM file with the certificate chain", certificate);
  flags.add("key", "a PEM file with its private key", key);
  if (!flags.parse(argc, argv)) return 0;
  if (certificate.empty() != key.empty()) throw std::invalid_argument{"give both --cert and --key"};
  std::optional<hearth::TlsContext> tls;
  if (!key.empty()) tls = hearth::TlsContext::server(certificate, key);
  example::check_address("--redis", redis_address);

  hearth::ConnectionPool<hearth::RedisConnection> pool{
      [&] { return hearth::RedisConnection::connect(redis_address); },
      [](hearth::RedisConnection& idle) { return hearth::is_quiet(idle.native_handle()); },
      {.max_connections = pool_size}};
  const auto ask_redis = [&](std::initializer_list<std::string_view> words) {
    const hearth::Deadline limit{redis_time};
    hearth::Result<hearth::RedisReply> reply =
        pool.use_with_retry([&](hearth::RedisConnection& redis) { return redis.command(words); });
    return gateway::Reply{reply ? reply->release() : nullptr, freeReplyObject};
  };
  hearth::Runtime runtime{example::runtime_options()};
  const Gateway gateway{service, runtime, std::move(tls), ask_redis};
  service.serve(runtime, std::bind_front(&Gateway::handle, &gateway));
  return 0;
} catch (const std::exception& error) {
  return example::complain("http_gateway", error);
}
