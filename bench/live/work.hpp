// What a request does: walk some state, or just compute.
#pragma once

#include <algorithm>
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
