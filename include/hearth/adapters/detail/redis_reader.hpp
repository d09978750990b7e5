// Reads a Redis server's messages, one at a time, with hiredis's parser.
#pragma once

#include <hiredis/hiredis.h>

#include <cstddef>
#include <hearth/adapters/detail/redis_framer.hpp>
#include <hearth/error.hpp>
#include <hearth/result.hpp>
#include <hearth/stream.hpp>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace hearth::detail {

struct FreeRedisReply {
  void operator()(redisReply* reply) const noexcept { freeReplyObject(reply); }
};

struct RedisMessage {
  std::unique_ptr<redisReply, FreeRedisReply> value;
  bool is_push = false;  // by RESP3's mark
};

class RedisReader {
 public:
  // A read that a deadline or a cancellation ends loses nothing.
  Result<RedisMessage> read(Stream& stream, InnerPush inner) {
    while (ready_.empty()) {
      if (unread_.empty()) {
        const Result<std::size_t> count = stream.read(std::as_writable_bytes(std::span{chunk_}));
        if (!count) return count.error();
        if (*count == 0) return Errc::end_of_stream;
        unread_ = std::span{chunk_}.first(*count);
      }
      if (const Result<void> parsed = parse(unread_, inner); !parsed) return parsed.error();
      if (!framer_.is_complete()) continue;
      std::string pushes = framer_.take_pushes();
      RedisMessage outer = finish();
      if (pushes.empty()) return outer;
      for (std::span<char> rest{pushes}; !rest.empty(); ready_.push_back(finish())) {
        if (const Result<void> parsed = parse(rest, InnerPush::element); !parsed)
          return parsed.error();
      }
      ready_.push_back(std::move(outer));
    }
    RedisMessage first = std::move(ready_.front());
    ready_.pop_front();
    return first;
  }

  // Frees what has come of a message. Nothing may be read afterwards.
  void discard() noexcept { parser_.reset(); }

 private:
  // Takes from `input` up to the end of a message.
  Result<void> parse(std::span<char>& input, InnerPush inner) {
    const Result<std::span<char>> taken = framer_.take(input, inner);
    if (!taken) return taken.error();
    if (taken->empty()) return {};
    const std::span<char> text = *taken;
    if (parsed_ == 0) {
      message_.is_push = text.front() == '>';
#ifndef REDIS_REPLY_PUSH  // before hiredis 1.0
      if (message_.is_push) text.front() = '*';
#endif
    }
    parsed_ += text.size();
    if (!parser_) parser_.reset(redisReaderCreate());
    if (!parser_ || redisReaderFeed(parser_.get(), text.data(), text.size()) != REDIS_OK) {
      return std::errc::not_enough_memory;
    }
    void* value = nullptr;
    if (redisReaderGetReply(parser_.get(), &value) != REDIS_OK) return std::errc::bad_message;
    message_.value.reset(static_cast<redisReply*>(value));
    if (framer_.is_complete() != (value != nullptr)) return std::errc::bad_message;
    return {};
  }

  RedisMessage finish() {
    // The parser would keep a large buffer until the next message, which may be long in coming.
    if (std::exchange(parsed_, 0) > REDIS_READER_MAX_BUF) parser_.reset();
    framer_ = {};
    return std::exchange(message_, {});
  }

  std::vector<char> chunk_ = std::vector<char>(4096);
  std::span<char> unread_;  // within `chunk_`
  RedisFramer framer_;
  std::unique_ptr<redisReader, decltype(&redisReaderFree)> parser_{nullptr, redisReaderFree};
  std::size_t parsed_ = 0;  // the bytes of this message so far
  RedisMessage message_;
  std::list<RedisMessage> ready_;  // the pushes that were inside a message, and then that message
};

}  // namespace hearth::detail
