// Distinct types for the numbers that name parts of a topology.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace hearth::detail {

enum class WorkerId : std::uint16_t {};
enum class ShardId : std::uint16_t {};
enum class LlcId : std::uint16_t {};

inline constexpr WorkerId no_worker{0xFFFF};
inline constexpr LlcId no_llc{0xFFFF};

template <class Id>
  requires std::is_enum_v<Id>
constexpr unsigned index(Id id) noexcept {
  return static_cast<unsigned>(id);
}

// A set of the workers in one shard.
using Mask = std::uint64_t;

inline constexpr unsigned mask_bits = 64;

constexpr Mask bit(unsigned position) noexcept { return Mask{1} << position; }

// The highest position in a set that is not empty.
constexpr unsigned highest(Mask set) noexcept {
  return mask_bits - 1 - static_cast<unsigned>(std::countl_zero(set));
}

// The positions below `end`, which may be past the last.
constexpr Mask bits_below(unsigned end) noexcept {
  return end >= mask_bits ? ~Mask{0} : bit(end) - 1;
}

}  // namespace hearth::detail
