/// @file
/// A loop on all the workers, whose ranges stay where their data is.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <hearth/detail/time.hpp>
#include <hearth/result.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace hearth {

class Affinity;

namespace detail {

// Its address tells one type of body from another.
template <class F>
inline constexpr char body_kind{};

struct RangeBody {
  std::function<void(std::uint64_t, std::uint64_t)> run;
  const void* kind;
  bool takes_index;
};

// What has been learned of the speed of one kind of body.
struct LoopPace {
  const void* kind = nullptr;
  std::uint64_t chunk = 1;  // the items for one call
  Duration quickest_call = Duration::max();
};

// Over the offsets from 0 to `size`.
Result<void> run_ranges(std::uint64_t size, Affinity& affinity, const RangeBody& body);

template <class F, class Index>
concept LoopBody = std::invocable<const F&, Index> || std::invocable<const F&, Index, Index>;

template <class F, class... Indices>
void run_body(const F& body, Indices... indices) {
  static_assert(!is_result<std::invoke_result_t<const F&, Indices...>>,
                "parallel_for() would drop this Result: call value() on it, or return nothing");
  std::invoke(body, Indices{indices}...);
}

}  // namespace detail

/// Remembers which worker last ran each part of a loop. Keep one beside the data, and give it to
/// every parallel_for() over that data, one at a time.
class Affinity {
 public:
  /// Remembers nothing yet.
  Affinity() = default;

  /// @{
  /// Takes what the other remembers. Neither may be in use.
  Affinity(Affinity&& other) noexcept : workers_{std::move(other.workers_)}, pace_{other.pace_} {}
  Affinity& operator=(Affinity&& other) noexcept {
    workers_ = std::move(other.workers_);
    pace_ = other.pace_;
    return *this;
  }
  /// @}

  ~Affinity() = default;

 private:
  friend Result<void> detail::run_ranges(std::uint64_t size, Affinity& affinity,
                                         const detail::RangeBody& body);

  std::vector<unsigned> workers_;  // of each range
  detail::LoopPace pace_;
  std::atomic<bool> is_in_use_{false};
};

/// Calls `body(i)` for each `i` from `first` up to `last`, or `body(from, to)` for ranges that
/// cover them, on a fiber for each worker. Each worker begins with the ranges that it ran last
/// time, and then takes those that others have yet to begin. `first` is converted to the type of
/// `last`.
///
/// A range runs in chunks of about 50 µs, between which other fibers get their turn. A body that
/// takes a range gets a call for each chunk, and longer chunks if every call has a fixed cost.
///
/// The body may wait, and may hold another loop. It inherits the caller's priority and stack size,
/// and its deadline and cancellation, which fail the call between chunks if any item is left. So
/// does the first exception, which is rethrown. Either way the chunks under way end first. Throws
/// `std::logic_error` on a plain thread or if `affinity` is in use, and otherwise as spawn() does.
///
///     hearth::Affinity affinity;
///     const auto advance = [&](std::size_t i) { cells[i].advance(); };
///     while (running) hearth::parallel_for(0, cells.size(), affinity, advance).value();
template <std::integral Index, detail::LoopBody<Index> F>
[[nodiscard]] Result<void> parallel_for(std::type_identity_t<Index> first, Index last,
                                        Affinity& affinity, const F& body) {
  const auto start = static_cast<std::uint64_t>(first);  // sums wrap round, to the right index
  const auto run = [&body, start](std::uint64_t from, std::uint64_t to) {
    const auto begin = static_cast<Index>(start + from);
    const auto end = static_cast<Index>(start + to);
    if constexpr (std::invocable<const F&, Index>) {
      for (Index i = begin; i != end; ++i) detail::run_body(body, i);
    } else {
      detail::run_body(body, begin, end);
    }
  };
  return detail::run_ranges(first < last ? static_cast<std::uint64_t>(last) - start : 0, affinity,
                            {run, &detail::body_kind<F>, std::invocable<const F&, Index>});
}

/// The same with no memory: each worker begins with an equal share, which is the same every time.
template <std::integral Index, detail::LoopBody<Index> F>
[[nodiscard]] Result<void> parallel_for(std::type_identity_t<Index> first, Index last,
                                        const F& body) {
  Affinity none;
  return hearth::parallel_for<Index>(first, last, none, body);
}

}  // namespace hearth
