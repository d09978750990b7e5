// What a request does: walk some state, or just compute.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/random.hpp"
#include "common/shape.hpp"

namespace bench {

// Cache lines linked in one random cycle, which no prefetcher can follow.
class WorkingSet {
 public:
  WorkingSet(std::size_t bytes, std::uint64_t seed) : lines_(bytes / line_bytes) {
    Random random{seed};
    for (Line& line : lines_) line.next = &line;
    for (std::size_t i = lines_.size(); i > 1; --i) {  // Sattolo's shuffle
      std::swap(lines_[i - 1].next, lines_[random.below(i - 1)].next);
    }
  }
  WorkingSet(const WorkingSet&) = delete;
  WorkingSet& operator=(const WorkingSet&) = delete;
  ~WorkingSet() = default;

  // Reads and writes every line.
  void walk() noexcept {
    Line* line = lines_.data();
    for (std::size_t left = lines_.size(); left > 0; --left) {
      ++line->visits;
      line = line->next;
    }
    asm volatile("" : : : "memory");
  }

  void read() const noexcept {
    const Line* line = lines_.data();
    for (std::size_t left = lines_.size(); left > 0; --left) line = line->next;
    asm volatile("" : : "r"(line));
  }

 private:
  struct alignas(line_bytes) Line {
    Line* next = nullptr;
    std::uint64_t visits = 0;
  };

  std::vector<Line> lines_;
};

// Three arrays that share `bytes` between them.
class Arrays {
 public:
  explicit Arrays(std::size_t bytes)
      : size_{std::max<std::size_t>(bytes / 24, 1)}, all_(3 * size_, 1) {}

  // schbench's product of two square matrices.
  void multiply() noexcept {
    const auto side = static_cast<std::size_t>(std::sqrt(size_));
    for (std::size_t row = 0; row < side; ++row) {
      for (std::size_t column = 0; column < side; ++column) {
        std::uint64_t sum = 0;
        for (std::size_t k = 0; k < side; ++k) {
          sum += all_[(row * side) + k] * all_[size_ + (k * side) + column];
        }
        all_[(2 * size_) + (row * side) + column] = sum;
      }
    }
    asm volatile("" : : : "memory");
  }

  // STREAM's triad, over the next 256 KiB or so.
  void stream() noexcept {
    const std::size_t end = std::min(at_ + 10'922, size_);
    for (std::size_t i = at_; i < end; ++i) all_[i] = all_[size_ + i] + (3 * all_[(2 * size_) + i]);
    at_ = end % size_;
    asm volatile("" : : : "memory");
  }

 private:
  std::size_t size_;
  std::size_t at_ = 0;
  std::vector<std::uint64_t> all_;
};

// A fixed amount of arithmetic rather than a wait on the clock, so that time lost to others shows.
class Arithmetic {
 public:
  explicit Arithmetic(double steps_per_ns) noexcept : steps_per_ns_{steps_per_ns} {}

  static double measure_steps_per_ns() noexcept {
    constexpr std::uint64_t steps = 100'000;
    Duration best = Duration::max();
    for (int attempt = 0; attempt < 20; ++attempt) {
      const Instant start = Clock::now();
      spin(steps);
      best = std::min(best, Clock::now() - start);
    }
    return steps / nanos(best);
  }

  void run(Duration length) const noexcept {
    spin(static_cast<std::uint64_t>(nanos(length) * steps_per_ns_));
  }

 private:
  [[gnu::noinline]] static void spin(std::uint64_t steps) noexcept {
    for (std::uint64_t value = 3; steps > 0; --steps) {
      value = (value * value) + 1;
      asm volatile("" : "+r"(value));
    }
  }

  double steps_per_ns_;
};

}  // namespace bench
