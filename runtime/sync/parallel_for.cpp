#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <hearth/parallel_for.hpp>
#include <hearth/scope.hpp>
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

// How long a chunk should last. A timer or a deadline may wait that long, and each chunk costs a
// reading of the clock.
constexpr Duration chunk_time = std::chrono::microseconds{50};
// A chunk is at most this many times the one before, which may have been too short to time well.
constexpr double chunk_growth = 8;
// The most items in a chunk of that length, which bounds the harm when cheap items are followed by
// dear ones.
// A body that takes ranges may pass over a vast loop without visiting it, so that one gets no
// more than so many chunks on this account.
constexpr double most_items_in_chunk = 1024;
constexpr double most_chunks = 0x1p18;
// A body that takes a range may pay a fixed cost for each call, such as a round trip. Its chunks
// last this many of its quickest calls, so that cost stays a small part of them.
constexpr double quickest_calls_in_chunk = 8;

// Sizes the next chunk, after a call that ran `items` of the loop's `size`. Under virtual time it
// may have taken nothing.
void adjust_pace(LoopPace& pace, bool takes_index, std::uint64_t size, std::uint64_t items,
                 Duration took) noexcept {
  took = std::max(took, Duration{1});
  // One item cannot be split, so it shows the fixed cost afresh, should that have risen.
  pace.quickest_call = items == 1 ? took : std::min(pace.quickest_call, took);
  std::chrono::duration<double, Duration::period> aim = chunk_time;
  if (!takes_index) aim = std::max(aim, quickest_calls_in_chunk * pace.quickest_call);
  const double fitting = static_cast<double>(items) * std::min(aim / took, chunk_growth);
  const double least_cap = takes_index ? 0 : static_cast<double>(size) / most_chunks;
  const double cap = aim == chunk_time ? std::max(most_items_in_chunk, least_cap) : 0x1p63;
  // A range's last chunk may be short, which is no reason for the next to be.
  const double kept = took > aim ? 0 : static_cast<double>(pace.chunk);
  pace.chunk = static_cast<std::uint64_t>(std::clamp(std::max(fitting, kept), 1.0, cap));
}

unsigned own_worker_number() noexcept { return index(Worker::current()->core.remote.number.get()); }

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
  Loop(std::uint64_t size, std::span<unsigned> last_workers, LoopPace& pace, unsigned workers,
       const RangeBody& body)
      : size_{size},
        body_{body},
        last_workers_{last_workers},
        first_pace_{pace},
        last_pace_{pace},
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
    const Fiber& caller = *Worker::current()->running();
    options_.priority = caller.priority;
    if (caller.stack_class != caller.scheduler->config().stack_class)
      options_.stack_size = bytes_of(caller.stack_class);
  }

  Result<void> run() {
    enlist(0, helpers_.size());
    scope_.join();
    if (is_shielded_ && cut_short_by_.load() == no_error) return work(last_pace_);
    return cut_short_by_.load();
  }

 private:
  // No more than there are ranges: first the workers that have some, from the caller's on.
  void choose_helpers(std::span<const unsigned> counts) {
    const std::size_t origin = own_worker_number();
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
      // A runtime that is ending cancels each new fiber, so a shielded caller does what is left.
      if (is_shielded_ && current_context().is_cancelled()) return;
      while (end - first > 1) {
        const std::size_t middle = first + ((end - first) / 2);
        enlist(middle, std::exchange(end, middle));
      }
      LoopPace pace = first_pace_;
      if (const std::errc error = work(pace); error != no_error) cut_short_by_.store(error);
      if (first == 0) last_pace_ = pace;
    };
    JobSource<void, decltype(help)&> source{help};
    start_child_at(ScopeAccess::state(scope_), helpers_[first], options_, source.recipe());
  }

  // Workers are numbered by the topology, so the nearest numbers tend to share a cache.
  std::errc work(LoopPace& pace) {
    const std::size_t own = own_worker_number() % lanes_.size();  // the caller may be on a spare
    Worker::current()->core.clock.read();
    for (std::size_t step = 0; step < std::bit_ceil(lanes_.size()); ++step) {
      if ((own ^ step) >= lanes_.size()) continue;
      while (const std::optional<std::uint32_t> place = lanes_[own ^ step].take(step == 0)) {
        if (const std::errc error = run_range(list_[*place], pace); error != no_error) return error;
      }
    }
    return no_error;
  }

  std::errc run_range(std::uint64_t range, LoopPace& pace) {
    const auto start_of = [this](std::uint64_t n) {
      return (n * (size_ / list_.size())) + std::min<std::uint64_t>(n, size_ % list_.size());
    };
    if (const unsigned here = own_worker_number(); last_workers_[range] != here)
      last_workers_[range] = here;
    for (std::uint64_t from = start_of(range), end = start_of(range + 1); from != end;) {
      if (const std::errc error = interruption(); error != no_error) return error;
      const std::uint64_t items = std::min(pace.chunk, end - from);
      // The worker's latest reading is from the last chunk's end, or from a switch since then.
      const Instant began = Worker::current()->core.clock.now();
      body_.run(from, from + items);
      adjust_pace(pace, body_.takes_index, size_, items,
                  Worker::current()->core.clock.read() - began);
      from += items;
      give_way();
    }
    return no_error;
  }

  std::uint64_t size_;
  const RangeBody& body_;
  std::span<unsigned> last_workers_;
  LoopPace first_pace_;
  LoopPace& last_pace_;  // which the first helper leaves for the next loop
  bool is_shielded_ = current_context().shielded;
  SpawnOptions options_;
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
  if (affinity.pace_.kind != body.kind) affinity.pace_ = {.kind = body.kind};
  return Loop{size, affinity.workers_, affinity.pace_, workers, body}.run();
}

}  // namespace hearth::detail
