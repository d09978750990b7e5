#include <algorithm>
#include <atomic>
#include <bit>
#include <hearth/parallel_for.hpp>
#include <hearth/scope.hpp>
#include <hearth/this_fiber.hpp>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "os/cpu.hpp"
#include "sched/wait.hpp"
#include "sync/scope.hpp"

namespace hearth::detail {
namespace {

// One worker's ranges, as places in a list. It takes them from the front, and others from the back,
// so the same few change hands each time.
class alignas(os::cache_span) Lane {
 public:
  // For the loop's set-up, which fills it from the back.
  void start_at(std::uint32_t end) noexcept { left_.store({end, end}, std::memory_order_relaxed); }
  std::uint32_t add() noexcept {
    Ends ends = left_.load(std::memory_order_relaxed);
    --ends.front;
    left_.store(ends, std::memory_order_relaxed);
    return ends.front;
  }

  std::optional<std::uint32_t> take(bool is_own) noexcept {
    for (Ends seen = left_.load(std::memory_order_relaxed); seen.front != seen.back;) {
      const Ends rest = is_own ? Ends{seen.front + 1, seen.back} : Ends{seen.front, seen.back - 1};
      if (left_.compare_exchange_weak(seen, rest, std::memory_order_relaxed))
        return is_own ? seen.front : rest.back;
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Ends {
    std::uint32_t front;
    std::uint32_t back;
  };

  std::atomic<Ends> left_{};
};

// The helpers write scope_ and read the rest, so those lie apart.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding)
class Loop {
 public:
  Loop(std::uint64_t size, std::span<unsigned> last_workers, unsigned workers,
       const RangeBody& body)
      : size_{size},
        body_{body},
        last_workers_{last_workers},
        lanes_(workers),
        list_(last_workers.size()) {
    std::vector<unsigned> counts(workers);
    for (unsigned& worker : last_workers) {
      if (worker >= workers) worker = 0;  // of a larger runtime
      ++counts[worker];
    }
    for (std::uint32_t end = 0, w = 0; w < workers; ++w) lanes_[w].start_at(end += counts[w]);
    for (std::size_t range = list_.size(); range-- > 0;)
      list_[lanes_[last_workers[range]].add()] = static_cast<std::uint32_t>(range);
    choose_helpers(counts);
  }

  Result<void> run() {
    enlist(0, helpers_.size());
    scope_.join();
    return cut_short_by_.load();
  }

 private:
  // No more than there are ranges: first the workers that have some, from the caller's on.
  void choose_helpers(std::span<const unsigned> counts) {
    const std::size_t origin = this_fiber::worker();
    helpers_.reserve(counts.size());
    for (const bool has_ranges : {true, false}) {
      for (std::size_t step = 0; step < counts.size() && helpers_.size() < list_.size(); ++step) {
        const std::size_t worker = (origin + step) % counts.size();
        if ((counts[worker] != 0) == has_ranges) helpers_.push_back(static_cast<WorkerId>(worker));
      }
    }
  }

  // Starts the first of these helpers, which starts the rest by halves.
  void enlist(std::size_t first, std::size_t end) {
    auto help = [this, first, end]() mutable {
      while (end - first > 1) {
        const std::size_t middle = first + ((end - first) / 2);
        enlist(middle, std::exchange(end, middle));
      }
      work();
    };
    JobSource<void, decltype(help)&> source{help};
    start_child_at(ScopeAccess::state(scope_), helpers_[first], source.recipe());
  }

  // Workers are numbered by the topology, so the nearest numbers tend to share a cache.
  void work() {
    const std::size_t own = this_fiber::worker();
    for (std::size_t step = 0; step < std::bit_ceil(lanes_.size()); ++step) {
      if ((own ^ step) >= lanes_.size()) continue;
      while (const std::optional<std::uint32_t> place = lanes_[own ^ step].take(step == 0)) {
        if (const std::errc error = interruption(); error != no_error)
          return cut_short_by_.store(error);
        run_range(list_[*place]);
        give_way();
      }
    }
  }

  void run_range(std::uint64_t range) {
    const auto start_of = [this](std::uint64_t n) {
      return (n * (size_ / list_.size())) + std::min<std::uint64_t>(n, size_ % list_.size());
    };
    if (const unsigned here = this_fiber::worker(); last_workers_[range] != here)
      last_workers_[range] = here;
    body_(start_of(range), start_of(range + 1));
  }

  std::uint64_t size_;
  const RangeBody& body_;
  std::span<unsigned> last_workers_;
  std::vector<WorkerId> helpers_;
  std::vector<Lane> lanes_;
  std::vector<std::uint32_t> list_;  // of the ranges, by their last worker
  std::atomic<std::errc> cut_short_by_{no_error};
  alignas(os::cache_span) Scope scope_;  // last, so that its fibers end first
};

}  // namespace

Result<void> run_ranges(std::uint64_t size, Affinity& affinity, const RangeBody& body) {
  const unsigned workers = require_fiber("hearth::parallel_for()").scheduler().topology().workers();
  if (size == 0) return {};
  if (affinity.is_in_use_.exchange(true, std::memory_order_acquire))
    throw std::logic_error{"hearth: this Affinity is in use by another parallel_for()"};
  const auto release = [](std::atomic<bool>* flag) {
    flag->store(false, std::memory_order_release);
  };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> use{&affinity.is_in_use_, release};

  const auto ranges =
      std::min<std::uint64_t>(size, std::uint64_t{workers} * tuning::ranges_per_worker);
  if (std::vector<unsigned>& last = affinity.workers_; last.size() != ranges) {
    last.resize(ranges);
    for (std::size_t range = 0; range < ranges; ++range)
      last[range] = static_cast<unsigned>(range * workers / ranges);
  }
  return Loop{size, affinity.workers_, workers, body}.run();
}

}  // namespace hearth::detail
