#include "resp/store.hpp"

#include <limits>
#include <mutex>

namespace resp {
namespace {

// Roughly what the containers add.
constexpr std::size_t entry_overhead = 128;
constexpr std::size_t element_overhead = 64;

template <class Entry>
std::size_t bytes_of(std::string_view key, const Entry& entry) noexcept {
  std::size_t bytes = entry_overhead + key.size() + entry.text.size();
  for (const std::string& element : entry.list) bytes += element_overhead + element.size();
  return bytes;
}

}  // namespace

void Store::account(std::size_t before, std::size_t after) {
  if (after == before) return;
  const std::size_t change = after - before;  // wraps around for a decrease
  if (bytes_.fetch_add(change) + change <= max_bytes_ || after < before) return;
  bytes_ -= change;
  throw Refusal{"OOM the store is full; see --max-memory-mib"};
}

Store::Entry* Store::find(Shard& shard, std::string_view key, Kind kind) {
  const auto found = shard.entries.find(key);
  if (found == shard.entries.end()) return nullptr;
  if (found->second.list.empty() != (kind == Kind::text)) {
    throw Refusal{"WRONGTYPE the key holds another kind of value"};
  }
  return &found->second;
}

void Store::assign(Shard& shard, std::string_view key, std::string_view value) {
  auto found = shard.entries.find(key);
  const bool is_new = found == shard.entries.end();
  account(is_new ? 0 : bytes_of(key, found->second), entry_overhead + key.size() + value.size());
  if (is_new) found = shard.entries.emplace(key, Entry{}).first;
  Entry& entry = found->second;
  entry.list.clear();
  if (entry.text.size() == value.size()) {
    entry.text = value;
  } else {
    std::string{value}.swap(entry.text);  // or a short value would keep a long one's memory
  }
}

void Store::get(std::string_view key, Replies& replies) {
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  const Entry* entry = find(shard, key, Kind::text);
  entry != nullptr ? replies.bulk(entry->text) : replies.no_bulk();
}

void Store::set(std::string_view key, std::string_view value) {
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  assign(shard, key, value);
}

std::int64_t Store::increment(std::string_view key) {
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  const Entry* entry = find(shard, key, Kind::text);
  const std::optional<std::int64_t> value = entry != nullptr ? parse_integer(entry->text) : 0;
  if (!value) throw Refusal{"ERR the value is not an integer"};
  if (*value == std::numeric_limits<std::int64_t>::max()) throw Refusal{"ERR it would overflow"};
  assign(shard, key, std::to_string(*value + 1));
  return *value + 1;
}

bool Store::erase(std::string_view key) {
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  const auto found = shard.entries.find(key);
  if (found == shard.entries.end()) return false;
  account(bytes_of(key, found->second), 0);
  shard.entries.erase(found);
  return true;
}

std::int64_t Store::push_front(std::string_view key, std::span<const std::string_view> values) {
  Entry added;
  for (const std::string_view value : values) added.list.emplace_front(value);
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  const bool is_new = find(shard, key, Kind::list) == nullptr;
  account(is_new ? 0 : bytes_of(key, Entry{}), bytes_of(key, added));
  List& list = shard.entries[std::string{key}].list;
  list.splice(list.begin(), added.list);
  const std::int64_t length = std::ssize(list);
  if (const auto line = shard.waiters.find(key); line != shard.waiters.end()) {
    for (auto& waiters = line->second; !waiters.empty() && !list.empty(); waiters.pop_front()) {
      offer_front(key, list, *waiters.front());
    }
  }
  drop_if_empty(shard, key, list);
  return length;
}

std::int64_t Store::length(std::string_view key) {
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  const Entry* entry = find(shard, key, Kind::list);
  return entry != nullptr ? std::ssize(entry->list) : 0;
}

void Store::pop_front_or_queue(std::string_view key, const Waiter& waiter) {
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  if (Entry* entry = find(shard, key, Kind::list)) {
    offer_front(key, entry->list, waiter);
    drop_if_empty(shard, key, entry->list);
  } else {
    shard.waiters[std::string{key}].push_back(&waiter);
  }
}

void Store::leave_queue(std::string_view key, const Waiter& waiter) noexcept {
  Shard& shard = shard_of(key);
  const std::lock_guard lock{shard.mutex};
  const auto line = shard.waiters.find(key);
  if (line == shard.waiters.end()) return;
  line->second.remove(&waiter);
  if (line->second.empty()) shard.waiters.erase(line);
}

void Store::offer_front(std::string_view key, List& list, const Waiter& waiter) {
  if (!waiter.set_value(Popped{std::string{key}, list.front()})) return;
  account(element_overhead + list.front().size(), 0);
  list.pop_front();
}

void Store::drop_if_empty(Shard& shard, std::string_view key, const List& list) {
  if (!list.empty()) return;
  account(bytes_of(key, Entry{}), 0);
  shard.entries.erase(shard.entries.find(key));
}

}  // namespace resp
