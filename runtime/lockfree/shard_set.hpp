// The shards that may have some property, such as an idle worker.
//
// The whole machine shares this line, so it is seldom written. A shard is added as it gains the
// property, but removed only now and then, by a reader that finds it without.
//
//   gaining:   make the property true; add()
//   removing:  clear the bit; test the property again
//
// All accesses that matter are sequentially consistent, so one of the two sees the other.
#pragma once

#include <atomic>
#include <bit>
#include <vector>

#include "lockfree/memory.hpp"
#include "os/cpu.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

template <class Memory = RealMemory>
class ShardSet {
 public:
  explicit ShardSet(unsigned shards) : lines_((shards / mask_bits) + 1) {}

  // Shards 64 * word and up.
  [[nodiscard]] Mask word(unsigned which) const noexcept { return lines_[which].shards.load(); }

  // Returns false if it was there already.
  bool add(ShardId shard) noexcept {
    return !contains(shard) && (word_of(shard).fetch_or(bit_of(shard)) & bit_of(shard)) == 0;
  }

  template <class HasProperty>
  void remove_unless(ShardId shard, HasProperty has_property) noexcept {
    if (!contains(shard) || has_property()) return;
    word_of(shard).fetch_and(~bit_of(shard));
    if (has_property()) add(shard);
  }

  // Whether `test` accepts any member. It sees the highest first.
  template <class Test>
  bool any_of(Test test) const noexcept {
    for (auto which = static_cast<unsigned>(lines_.size()); which-- > 0;) {
      for (Mask left = word(which); left != 0; left &= ~bit(highest(left))) {
        if (test(static_cast<ShardId>((which * mask_bits) + highest(left)))) return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool empty() const noexcept {
    return !any_of([](ShardId /*shard*/) { return true; });
  }

 private:
  struct alignas(os::cache_span) Line {
    Word<Mask, Memory> shards{0};
  };

  static Mask bit_of(ShardId shard) noexcept { return bit(index(shard) % mask_bits); }
  auto& word_of(ShardId shard) noexcept { return lines_[index(shard) / mask_bits].shards; }
  bool contains(ShardId shard) noexcept { return (word_of(shard).load() & bit_of(shard)) != 0; }

  std::vector<Line> lines_;
};

}  // namespace hearth::detail
