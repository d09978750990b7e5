// Tells which of a Redis server's messages answer the command under way.
//
// Most commands have one reply, and RESP3 marks whatever else the server pushes. The exceptions:
//   - SUBSCRIBE and its kin have a confirmation for each name, which RESP3 marks as pushes.
//   - On RESP2 a subscriber's messages are plain arrays.
//   - After MONITOR, the lines of the log are plain statuses.
//   - CLIENT REPLY can turn replies off.
#pragma once

#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <hearth/adapters/detail/redis_reader.hpp>
#include <optional>
#include <span>
#include <string_view>

namespace hearth::detail {

class RedisDialogue {
 public:
  using Words = std::span<const std::string_view>;

  enum class Role {
    push,          // answers no command
    confirmation,  // answers the command, and more will follow
    last_reply,
  };

  // False for a command whose replies could not be counted.
  [[nodiscard]] bool can_follow(Words words) const noexcept {
    if (words.size() == 3 && is(words[0], "client") && is(words[1], "reply")) {
      return !is(words[2], "off") && !is(words[2], "skip");
    }
    // EXEC's array has one place for each command, and further confirmations would spill out of it.
    return !in_transaction_ || words.size() == 2 || !verb_named(words[0]);
  }

  // EXEC's array holds the confirmation of each subscription that was queued.
  [[nodiscard]] InnerPush inner_push() const noexcept {
    return has_queued_verb_ ? InnerPush::element : InnerPush::separate;
  }

  // `words` is the command under way, if any, and `confirmed` counts its confirmations so far.
  Role follow(const RedisMessage& message, Words words, std::size_t confirmed) noexcept {
    const redisReply& value = *message.value;
    const std::optional<Verb> asked = words.empty() ? std::nullopt : verb_named(words[0]);
    const bool is_subscribers = is_resp2_ && has_subscriptions();
    const std::optional<Verb> verb =
        message.is_push || is_subscribers || asked ? verb_confirmed(value) : std::nullopt;
    if (verb) {
      is_resp2_ = !message.is_push;
      note_count(*verb, value);
      if (verb != asked) return Role::push;
      if (words.size() == 1)
        return counts_[verb->kind] == 0 ? Role::last_reply : Role::confirmation;
      // A cluster's node ends a subscription by itself when the channel moves to another.
      if (verb->kind == shards && text_at(value, 1) != words[confirmed + 1]) return Role::push;
      return confirmed + 2 == words.size() ? Role::last_reply : Role::confirmation;
    }
    if (message.is_push || (is_subscribers && is_publication(value)) ||
        (is_monitor_ && is_log_line(value))) {
      return Role::push;
    }
    if (!words.empty()) note_reply(words[0], value);
    return Role::last_reply;
  }

 private:
  enum Kind : std::size_t { channels, patterns, shards };

  struct Verb {
    friend bool operator==(const Verb&, const Verb&) = default;

    std::string_view name;
    Kind kind;
  };

  static bool is(std::string_view word, std::string_view lower_case) noexcept {
    return std::ranges::equal(word, lower_case, {},
                              [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
  }

  static std::optional<Verb> verb_named(std::string_view word) noexcept {
    static constexpr std::array verbs{Verb{"subscribe", channels},  Verb{"unsubscribe", channels},
                                      Verb{"psubscribe", patterns}, Verb{"punsubscribe", patterns},
                                      Verb{"ssubscribe", shards},   Verb{"sunsubscribe", shards}};
    for (const Verb& verb : verbs) {
      if (is(word, verb.name)) return verb;
    }
    return std::nullopt;
  }

  static std::string_view text_at(const redisReply& list, std::size_t index) noexcept {
    if (index >= list.elements || list.element[index]->str == nullptr) return {};
    return {list.element[index]->str, list.element[index]->len};
  }

  static std::optional<Verb> verb_confirmed(const redisReply& value) noexcept {
    if (value.elements != 3 || value.element[2]->type != REDIS_REPLY_INTEGER) return std::nullopt;
    return verb_named(text_at(value, 0));
  }

  static bool is_publication(const redisReply& value) noexcept {
    const std::string_view first = text_at(value, 0);
    return first == "message" || first == "pmessage" || first == "smessage";
  }

  // It starts with the time.
  static bool is_log_line(const redisReply& value) noexcept {
    return value.type == REDIS_REPLY_STATUS && value.str[0] >= '0' && value.str[0] <= '9';
  }

  [[nodiscard]] bool has_subscriptions() const noexcept { return counts_ != Counts{}; }

  // The server counts channels and patterns together.
  void note_count(const Verb& verb, const redisReply& confirmation) noexcept {
    const long long others =
        verb.kind == shards ? 0 : counts_[verb.kind == channels ? patterns : channels];
    counts_[verb.kind] = std::max(confirmation.element[2]->integer, others) - others;
  }

  void note_reply(std::string_view command, const redisReply& reply) noexcept {
    if (is(command, "exec")) return end_transaction(reply);
    if (reply.type == REDIS_REPLY_ERROR) return;
    if (is(command, "reset")) {
      *this = {};
    } else if (is(command, "discard")) {
      end_transaction(reply);
    } else if (in_transaction_) {
      has_queued_verb_ = has_queued_verb_ || verb_named(command);
    } else if (is(command, "multi")) {
      in_transaction_ = true;
    } else if (is(command, "monitor")) {
      is_monitor_ = true;
    } else if (is(command, "hello")) {
      is_resp2_ = reply.type == REDIS_REPLY_ARRAY;
    }
  }

  void end_transaction(const redisReply& results) noexcept {
    for (std::size_t i = 0; has_queued_verb_ && i < results.elements; ++i) {
      const redisReply& result = *results.element[i];
      if (const std::optional<Verb> verb = verb_confirmed(result)) note_count(*verb, result);
    }
    in_transaction_ = has_queued_verb_ = false;
  }

  using Counts = std::array<long long, 3>;

  Counts counts_{};  // the subscriptions of each Kind
  bool is_resp2_ = true;
  bool is_monitor_ = false;
  bool in_transaction_ = false;
  bool has_queued_verb_ = false;
};

}  // namespace hearth::detail
