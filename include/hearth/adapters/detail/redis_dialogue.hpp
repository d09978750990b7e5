// Tells which of a Redis server's messages answer the command under way.
//
// Most commands have one reply, and RESP3 marks whatever else the server pushes. The exceptions:
//   - SUBSCRIBE and its kin have a confirmation for each name, which RESP3 marks as pushes.
//   - On RESP2 a subscriber's messages are plain arrays.
//   - After MONITOR, the lines of the log are plain statuses.
//   - CLIENT REPLY can turn replies off, and SYNC and PSYNC start a stream that answers nothing.
//   - While EXEC's array is being written, the server may put any of those messages inside it. They
//     do not count towards its length, so its last results would pass for the next replies.
#pragma once

#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <hearth/adapters/detail/redis_reader.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace hearth::detail {

class RedisDialogue {
 public:
  using Words = std::span<const std::string_view>;

  enum class Role {
    push,          // answers no command
    confirmation,  // answers the command, and more will follow
    last_reply,
    unclear,  // it cannot be told where this reply ends, or what the next message is
  };

  // False for a command whose replies could not be counted. A transaction then lacks a part.
  [[nodiscard]] bool accepts(Words words) noexcept {
    if (can_follow(words)) return true;
    if (transaction_) transaction_->lacks_a_part = true;
    return false;
  }

  // Whether the command would run a transaction that lacks a part.
  [[nodiscard]] bool would_run_a_part(Words words) const noexcept {
    return transaction_ && transaction_->lacks_a_part && is(words[0], "exec");
  }

  // EXEC's array holds the confirmation of each subscription that was queued.
  [[nodiscard]] InnerPush inner_push() const noexcept {
    return transaction_ && transaction_->subscribes ? InnerPush::element : InnerPush::separate;
  }

  // `words` is the command under way, if any, and `confirmed` counts its confirmations so far.
  Role follow(const RedisMessage& message, Words words, std::size_t confirmed) {
    const redisReply& value = *message.value;
    const std::optional<Verb> asked = words.empty() ? std::nullopt : verb_named(words[0]);
    const std::optional<Verb> verb =
        message.is_push || is_resp2_subscriber() || asked ? verb_confirmed(value) : std::nullopt;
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
    if (message.is_push || is_unmarked_push(value)) return Role::push;
    return words.empty() || note_reply(words[0], value) ? Role::last_reply : Role::unclear;
  }

 private:
  enum Kind : std::size_t { channels, patterns, shards };

  // How a command changes what the server sends afterwards.
  enum class Effect : std::uint8_t { none, subscription, monitor, protocol };

  struct Transaction {
    std::vector<Effect> queued;
    bool subscribes = false;
    bool lacks_a_part = false;
  };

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

  static Effect effect_of(std::string_view command) noexcept {
    if (verb_named(command)) return Effect::subscription;
    if (is(command, "monitor")) return Effect::monitor;
    return is(command, "hello") ? Effect::protocol : Effect::none;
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

  [[nodiscard]] bool can_follow(Words words) const noexcept {
    if (words.empty() || is(words[0], "sync") || is(words[0], "psync")) return false;
    if (words.size() == 3 && is(words[0], "client") && is(words[1], "reply")) {
      return !is(words[2], "off") && !is(words[2], "skip");
    }
    // EXEC's array has one place for each command, and further confirmations would spill out of it.
    return !transaction_ || words.size() == 2 || !verb_named(words[0]);
  }

  [[nodiscard]] bool is_resp2_subscriber() const noexcept {
    return is_resp2_ && counts_ != Counts{};
  }

  [[nodiscard]] bool is_unmarked_push(const redisReply& value) const noexcept {
    return (is_resp2_subscriber() && is_publication(value)) || (is_monitor_ && is_log_line(value));
  }

  [[nodiscard]] bool may_hold_a_push(const redisReply& value) const noexcept {
#ifdef REDIS_REPLY_PUSH
    if (value.type == REDIS_REPLY_PUSH) return true;
#endif
    bool may = is_unmarked_push(value);
    for (std::size_t i = 0; i < value.elements; ++i)
      may = may || may_hold_a_push(*value.element[i]);
    return may;
  }

  // The server counts channels and patterns together.
  void note_count(const Verb& verb, const redisReply& confirmation) noexcept {
    const long long others =
        verb.kind == shards ? 0 : counts_[verb.kind == channels ? patterns : channels];
    counts_[verb.kind] = std::max(confirmation.element[2]->integer, others) - others;
  }

  // False if the replies may be out of step from here on.
  bool note_reply(std::string_view command, const redisReply& reply) {
    if (is(command, "exec")) {
      const std::optional<Transaction> ended = std::exchange(transaction_, std::nullopt);
      return !ended || note_results(ended->queued, reply);
    }
    if (reply.type == REDIS_REPLY_ERROR) return true;
    if (is(command, "reset")) {
      *this = {};
    } else if (is(command, "discard")) {
      transaction_.reset();
    } else if (transaction_) {
      transaction_->queued.push_back(effect_of(command));
      if (verb_named(command)) transaction_->subscribes = true;
    } else if (is(command, "multi")) {
      transaction_ = Transaction{};
    } else {
      note_effect(effect_of(command), reply);
    }
    return true;
  }

  void note_effect(Effect effect, const redisReply& reply) noexcept {
    if (effect == Effect::monitor) is_monitor_ = true;
    if (effect == Effect::protocol) is_resp2_ = reply.type == REDIS_REPLY_ARRAY;
  }

  // The same for EXEC. A result can look just like a push, so neither is guessed.
  bool note_results(std::span<const Effect> queued, const redisReply& results) noexcept {
    bool may_have_published = false;
    for (std::size_t i = 0; i < std::min(queued.size(), results.elements); ++i) {
      const redisReply& result = *results.element[i];
      may_have_published =
          may_have_published || (queued[i] != Effect::subscription && is_resp2_subscriber());
      if (result.type == REDIS_REPLY_ERROR) continue;
      if (queued[i] == Effect::subscription) {
        const std::optional<Verb> verb = verb_confirmed(result);
        if (!verb) return false;
        is_resp2_ = result.type == REDIS_REPLY_ARRAY;
        note_count(*verb, result);
      } else {
        if (may_hold_a_push(result)) return false;
        note_effect(queued[i], result);
      }
    }
    // Redis 7.2 holds such messages until the array ends, when only a subscriber would know them.
    return !may_have_published || is_resp2_subscriber();
  }

  using Counts = std::array<long long, 3>;

  Counts counts_{};  // the subscriptions of each Kind
  bool is_resp2_ = true;
  bool is_monitor_ = false;
  std::optional<Transaction> transaction_;  // from MULTI on
};

}  // namespace hearth::detail
