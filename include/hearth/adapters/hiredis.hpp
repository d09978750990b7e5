/// @file
/// A Redis client: hiredis's formatter and parser on a hearth connection. Link hiredis.
#pragma once

#include <hiredis/hiredis.h>

#include <array>
#include <cstddef>
#include <functional>
#include <hearth/adapters/detail/redis_dialogue.hpp>
#include <hearth/adapters/detail/redis_reader.hpp>
#include <hearth/error.hpp>
#include <hearth/result.hpp>
#include <hearth/tcp.hpp>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace hearth {

/// Owns a hiredis reply. The server's own errors are replies of type `REDIS_REPLY_ERROR`.
using RedisReply = std::unique_ptr<redisReply, detail::FreeRedisReply>;

/// Takes the place of a blocking `redisContext`, and like it serves one caller at a time.
///
///     auto redis = hearth::RedisConnection::connect("127.0.0.1:6379").value();
///     hearth::Result<hearth::RedisReply> reply = redis.command({"GET", key});
class RedisConnection {
 public:
  /// As TcpStream::connect().
  [[nodiscard]] static Result<RedisConnection> connect(std::string_view address) {
    return TcpStream::connect(address).transform(
        [](TcpStream stream) { return RedisConnection{std::move(stream)}; });
  }

  /// Speaks over a TCP or Unix connection that is already open.
  explicit RedisConnection(Stream stream) : stream_{std::move(stream)} {}

  /// Sends a command, whose words may hold any bytes, and waits for its reply. Any failure, even a
  /// deadline, closes the connection, since a late reply would be taken for the next command's. One
  /// that is not Redis's protocol gives `std::errc::bad_message`. RESP3 needs hiredis 1.0, and its
  /// attributes are dropped.
  ///
  /// `SUBSCRIBE` and its kin wait for all their confirmations, and return the first. The others go
  /// to the handler of pushes.
  ///
  /// A command whose replies could not be counted fails with `std::errc::invalid_argument`, unsent,
  /// and the connection stays open. These are `CLIENT REPLY OFF` and `SKIP`, `SYNC` and `PSYNC`,
  /// and after `MULTI`, one of `SUBSCRIBE`'s kin without exactly one name. After such a failure in
  /// a transaction, `EXEC` discards it and fails likewise.
  ///
  /// A transaction that subscribes or monitors may have pushes among its results. Where the two
  /// cannot be told apart, `EXEC` fails with `std::errc::bad_message`, although it has run.
  Result<RedisReply> command(std::span<const std::string_view> words) {
    if (is_busy_) return std::errc::device_or_resource_busy;
    if (!dialogue_.accepts(words)) return std::errc::invalid_argument;
    if (!dialogue_.would_run_a_part(words)) return exchange(words);
    const Result<RedisReply> discarded = exchange(std::array{std::string_view{"DISCARD"}});
    if (!discarded) return discarded.error();
    // Closing the connection also discards it.
    if ((*discarded)->type == REDIS_REPLY_ERROR) stream_.close();
    return std::errc::invalid_argument;
  }

  /// The same for words written in the call.
  Result<RedisReply> command(std::initializer_list<std::string_view> words) {
    return command(std::span{words});
  }

  /// Sets the handler of what the server sends unasked: RESP3's pushes, a subscriber's messages on
  /// RESP2 too, and `MONITOR`'s lines. Without one they are dropped. It is called in the order that
  /// they came, inside command() and wait_for_push(), which fail with
  /// `std::errc::device_or_resource_busy` if it calls them. It must not call on_push(). Its
  /// exception closes the connection, and passes to the caller.
  void on_push(std::function<void(RedisReply)> handler) { on_push_ = std::move(handler); }

  /// Waits for one push, and gives it to the handler. A deadline or a cancellation loses nothing
  /// and leaves the connection open. Other failures close it.
  ///
  ///     redis.on_push([](hearth::RedisReply message) { ... });
  ///     redis.command({"SUBSCRIBE", "news"});
  ///     while (redis.wait_for_push()) {}
  Result<void> wait_for_push() {
    if (!is_open()) return std::errc::bad_file_descriptor;
    if (is_busy_) return std::errc::device_or_resource_busy;
    Call call{*this};
    // The empty read obeys a deadline even when a push is at hand.
    Result<detail::RedisMessage> message =
        stream_.read({}).and_then([&](std::size_t /*count*/) { return read(); });
    if (!message) {
      call.is_in_step = message.error() == std::errc::timed_out ||
                        message.error() == std::errc::operation_canceled;
      return message.error();
    }
    if (dialogue_.follow(*message, {}, 0) != Role::push) return std::errc::bad_message;
    deliver(std::move(message->value));
    call.is_in_step = true;
    return {};
  }

  /// False after a failure.
  [[nodiscard]] bool is_open() const noexcept { return stream_.is_open(); }

  /// The socket's descriptor, as for is_quiet(), or -1 once closed. It stays this object's.
  [[nodiscard]] int native_handle() const noexcept { return stream_.native_handle(); }

 private:
  using Role = detail::RedisDialogue::Role;

  // Closes the connection at its end, by an exception too, unless it is known to be fit for more.
  struct Call {
    explicit Call(RedisConnection& on) noexcept : connection{on} { connection.is_busy_ = true; }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
      connection.is_busy_ = false;
      if (is_in_step) return;
      connection.stream_.close();
      connection.reader_.discard();
    }

    RedisConnection& connection;
    bool is_in_step = false;
  };

  Result<RedisReply> exchange(std::span<const std::string_view> words) {
    Call call{*this};
    Result<RedisReply> reply = send(words).and_then([&] { return receive(words); });
    call.is_in_step = reply.has_value();
    return reply;
  }

  Result<void> send(std::span<const std::string_view> words) {
    starts_.clear();
    sizes_.clear();
    for (const std::string_view word : words) {
      starts_.push_back(word.empty() ? "" : word.data());
      sizes_.push_back(word.size());
    }
    char* text = nullptr;
    const auto size = redisFormatCommandArgv(&text, static_cast<int>(words.size()), starts_.data(),
                                             sizes_.data());
    if (constexpr std::size_t most_kept = 1024; words.size() > most_kept) {
      starts_ = std::vector<const char*>{};
      sizes_ = std::vector<std::size_t>{};
    }
    if (size < 0) return std::errc::not_enough_memory;
    const std::unique_ptr<char, decltype(&redisFreeCommand)> owner{text, redisFreeCommand};
    return stream_.write_all(std::as_bytes(std::span{text, static_cast<std::size_t>(size)}));
  }

  Result<RedisReply> receive(std::span<const std::string_view> words) {
    RedisReply first;
    for (std::size_t confirmed = 0;;) {
      Result<detail::RedisMessage> message = read();
      if (!message) return message.error();
      const Role role = dialogue_.follow(*message, words, confirmed);
      if (role == Role::unclear) return std::errc::bad_message;
      if (role == Role::push || first) {
        deliver(std::move(message->value));
      } else {
        first = std::move(message->value);
      }
      if (role == Role::last_reply) return first;
      if (role == Role::confirmation) ++confirmed;
    }
  }

  Result<detail::RedisMessage> read() { return reader_.read(stream_, dialogue_.inner_push()); }

  void deliver(RedisReply push) {
    if (on_push_) on_push_(std::move(push));
  }

  Stream stream_;
  detail::RedisReader reader_;
  detail::RedisDialogue dialogue_;
  std::function<void(RedisReply)> on_push_;
  bool is_busy_ = false;
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
};

}  // namespace hearth
