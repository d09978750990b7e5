// Latencies, to within 2%.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "common/units.hpp"

namespace bench {

// Each power of two is cut into 32 buckets, so a typical client touches only a few cache lines.
class Histogram {
 public:
  void add(Duration latency) noexcept {
    const auto value =
        static_cast<std::uint64_t>(std::clamp(latency, Duration::zero(), longest).count());
    const auto shift = static_cast<unsigned>(std::bit_width(value / (2 * steps)));
    ++counts_[(shift * steps) + (value >> shift)];
    ++total_;
  }

  void merge(const Histogram& other) noexcept {
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
    total_ += other.total_;
  }

  [[nodiscard]] std::uint64_t total() const noexcept { return total_; }

  // Zero if empty.
  [[nodiscard]] Duration quantile(double share) const noexcept {
    const auto rank = static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(total_)));
    std::uint64_t seen = 0;
    for (std::uint64_t i = 0; i < counts_.size(); ++i) {
      seen += counts_[i];
      if (seen < rank || seen == 0) continue;
      const std::uint64_t shift = std::max<std::uint64_t>(i / steps, 1) - 1;
      return Duration{((i - (shift * steps)) << shift) + ((std::uint64_t{1} << shift) / 2)};
    }
    return {};
  }

 private:
  static constexpr std::uint64_t steps = 32;
  static constexpr Duration longest{(std::int64_t{1} << 36) - 1};

  std::array<std::uint64_t, 32 * steps> counts_{};
  std::uint64_t total_ = 0;
};

}  // namespace bench
