// Strings and lists in memory, shared by every connection.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <hearth/hearth.hpp>
#include <list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>

#include "resp/protocol.hpp"

namespace resp {

// A command that cannot be carried out, and has changed nothing. Its text is the error reply.
struct Refusal : std::runtime_error {
  using runtime_error::runtime_error;
};

class Store {
 public:
  struct Popped {
    std::string key;
    std::string value;
  };

  // Whoever settles the promise first wins: a push, a timeout or a hang-up. So an element goes to
  // a waiter that will answer with it, or stays in its list.
  using Waiter = hearth::Promise<Popped>;

  explicit Store(std::size_t max_bytes) noexcept : max_bytes_{max_bytes} {}

  // Any of these may throw a Refusal.
  void get(std::string_view key, Replies& replies);
  void set(std::string_view key, std::string_view value);
  std::int64_t increment(std::string_view key);
  bool erase(std::string_view key);
  std::int64_t push_front(std::string_view key, std::span<const std::string_view> values);
  std::int64_t length(std::string_view key);

  // Offers the list's first element to `waiter`. If there is none, it joins the line for that key.
  void pop_front_or_queue(std::string_view key, const Waiter& waiter);
  void leave_queue(std::string_view key, const Waiter& waiter) noexcept;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <class Value>
  using Map = std::unordered_map<std::string, Value, Hash, std::equal_to<>>;
  using List = std::list<std::string>;

  struct Entry {
    std::string text;
    List list;  // never empty for a list
  };

  struct alignas(128) Shard {
    hearth::Mutex mutex;
    Map<Entry> entries;
    Map<std::list<const Waiter*>> waiters;
  };

  enum class Kind : std::uint8_t { text, list };

  Shard& shard_of(std::string_view key) noexcept { return shards_[Hash{}(key) % shards_.size()]; }
  static Entry* find(Shard& shard, std::string_view key, Kind kind);
  void assign(Shard& shard, std::string_view key, std::string_view value);
  void offer_front(std::string_view key, List& list, const Waiter& waiter);
  void drop_if_empty(Shard& shard, std::string_view key, const List& list);
  void account(std::size_t before, std::size_t after);

  std::array<Shard, 64> shards_;
  std::size_t max_bytes_;
  std::atomic<std::size_t> bytes_{0};
};

}  // namespace resp
