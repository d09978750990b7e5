/// @file
/// A Redis client: hiredis's formatter and parser on a hearth connection. Link hiredis.
#pragma once

#include <hiredis/hiredis.h>

#include <array>
#include <cstddef>
#include <hearth/error.hpp>
#include <hearth/result.hpp>
#include <hearth/tcp.hpp>
#include <initializer_list>
#include <memory>
#include <new>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace hearth {

namespace detail {
struct FreeRedisReply {
  void operator()(redisReply* reply) const noexcept { freeReplyObject(reply); }
};
}  // namespace detail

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
  explicit RedisConnection(Stream stream)
      : stream_{std::move(stream)}, reader_{redisReaderCreate(), redisReaderFree} {
    if (!reader_) throw std::bad_alloc{};
  }

  /// Sends a command, whose words may hold any bytes, and waits for its reply. Any failure, even a
  /// deadline, closes the connection, since a late reply would be taken for the next command's. One
  /// that is not Redis's protocol gives `std::errc::bad_message`.
  Result<RedisReply> command(std::span<const std::string_view> words) {
    if (words.empty()) return std::errc::invalid_argument;
    Result<RedisReply> reply = send(words).and_then([this] { return receive(); });
    if (!reply) stream_.close();
    return reply;
  }

  /// The same for words written in the call.
  Result<RedisReply> command(std::initializer_list<std::string_view> words) {
    return command(std::span{words});
  }

  /// False after a failure.
  [[nodiscard]] bool is_open() const noexcept { return stream_.is_open(); }

 private:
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
    if (size < 0) return std::errc::not_enough_memory;
    const std::unique_ptr<char, decltype(&redisFreeCommand)> owner{text, redisFreeCommand};
    return stream_.write_all(std::as_bytes(std::span{text, static_cast<std::size_t>(size)}));
  }

  Result<RedisReply> receive() {
    for (std::array<char, 4096> chunk;;) {
      void* reply = nullptr;
      if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) return std::errc::bad_message;
      if (reply != nullptr) return RedisReply{static_cast<redisReply*>(reply)};
      const Result<std::size_t> count = stream_.read(std::as_writable_bytes(std::span{chunk}));
      if (!count) return count.error();
      if (*count == 0) return Errc::end_of_stream;
      if (redisReaderFeed(reader_.get(), chunk.data(), *count) != REDIS_OK) {
        return std::errc::not_enough_memory;
      }
    }
  }

  Stream stream_;
  std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader_;
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
};

}  // namespace hearth
