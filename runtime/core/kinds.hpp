// The records of kinds of fiber. A spawn reads its worker's own copy, and few fibers' ends are told
// to the shared one, so neither touches a line that others write.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <vector>

#include "lockfree/memory.hpp"
#include "os/cpu.hpp"
#include "policy/kind.hpp"

namespace hearth::detail::core {

inline constexpr unsigned most_kinds = 256;  // with `no_kind`. Fibers of any more learn alone

// Returns whether the new fiber now has a move cost. Brief kinds have nothing to pass on.
inline bool take_over(const policy::FiberRecord& heritage, policy::FiberRecord& record) noexcept {
  if (heritage.is_brief()) return false;
  const WorkerId last = record.last;
  record = heritage;
  record.last = last;
  return record.move_cost() != Duration::zero();
}

template <class Memory>
class Kinds {
 public:
  // `key` is not zero. A kind keeps its number for good.
  policy::KindId find(std::uintptr_t key) noexcept {
    constexpr unsigned probes = 8;
    const auto first = static_cast<unsigned>((key * 0x9E37'79B9'7F4A'7C15U) >> 56U);
    for (unsigned slot = first; slot < first + probes; ++slot) {
      const auto kind = static_cast<policy::KindId>(slot % most_kinds);
      if (kind == policy::no_kind) continue;
      auto& owner = keys_[index(kind)].word;
      std::uintptr_t seen = owner.load(std::memory_order_relaxed);
      if (seen == 0 && owner.compare_exchange_strong(seen, key)) return kind;
      if (seen == key) return kind;
    }
    return policy::no_kind;
  }

  // Calls `use` with the kind's record, unless another thread has it.
  template <class Use>
  void try_with(policy::KindId kind, Use use) noexcept {
    Entry& entry = entries_[index(kind)];
    if (const std::unique_lock lock{entry.lock, std::try_to_lock}) use(entry.record);
  }

  // For a thread with no copy of its own.
  bool bequeath(policy::KindId kind, policy::FiberRecord& record) noexcept {
    bool has_cost = false;
    try_with(kind, [&](const policy::KindRecord& known) {
      has_cost = take_over(known.heritage(), record);
    });
    return has_cost;
  }

 private:
  struct Key {
    Word<std::uintptr_t, Memory> word{0};
  };

  struct alignas(os::cache_span) Entry {
    Memory::Lock lock;
    policy::KindRecord record;
  };

  alignas(os::cache_span) std::array<Key, most_kinds> keys_;
  std::vector<Entry> entries_ = std::vector<Entry>(most_kinds);
};

// One worker's copies.
template <class Memory>
class KindCache {
 public:
  KindCache(Kinds<Memory>& shared, unsigned workers) noexcept
      : shared_{shared}, spacing_{tuning::kind_sample_spacing * workers} {}

  // As take_over().
  [[gnu::always_inline]] bool bequeath(policy::KindId kind, policy::FiberRecord& record,
                                       Instant now) noexcept {
    Copy& copy = copies_[index(kind)];
    if (now >= copy.stale_at) [[unlikely]] {
      shared_.try_with(kind, [&](const policy::KindRecord& known) { refresh(copy, known, now); });
    }
    return take_over(copy.heritage, record);
  }

  // Lives with a move are the rarer, so the others do not use up their turns.
  bool wants_sample(policy::KindId kind, bool moved, Instant now) noexcept {
    Instant& due = copies_[index(kind)].sample_at[moved ? 1 : 0];
    if (kind == policy::no_kind || now < due) return false;
    due = now + spacing_;
    return true;
  }

  [[gnu::noinline]] void teach(policy::KindId kind, const policy::Ending& ending,
                               Instant now) noexcept {
    shared_.try_with(kind, [&](policy::KindRecord& known) {
      known.note(ending);
      refresh(copies_[index(kind)], known, now);
    });
  }

 private:
  struct Copy {
    Instant stale_at;
    policy::FiberRecord heritage;
    std::array<Instant, 2> sample_at{};
  };

  static void refresh(Copy& copy, const policy::KindRecord& known, Instant now) noexcept {
    copy.heritage = known.heritage();
    copy.stale_at = now + tuning::kind_refresh;
  }

  Kinds<Memory>& shared_;
  Duration spacing_;
  std::array<Copy, most_kinds> copies_{};
};

}  // namespace hearth::detail::core
