// What a decision may ask about the machine. The core answers from shared memory, where an answer
// may be stale by the time it is used; the tests answer from plain data.
#pragma once

#include <concepts>
#include <hearth/detail/time.hpp>

#include "policy/load.hpp"
#include "policy/reservation.hpp"
#include "topology/topology.hpp"

namespace hearth::detail::policy {

template <class V>
concept View = requires(const V& view, WorkerId worker, ShardId shard, unsigned word) {
  { view.topology() } -> std::same_as<const Topology&>;
  { view.now() } -> std::same_as<Instant>;
  // The workers that have nothing to run and that no waker has claimed.
  { view.idle(shard) } -> std::same_as<Mask>;
  // The workers whose reservation holds, or did when they parked.
  { view.reserved(shard) } -> std::same_as<Mask>;
  // Whether it holds now. If not, that worker soon leaves the set.
  { view.is_still_reserved(worker) } -> std::same_as<bool>;
  { view.parked(shard) } -> std::same_as<Mask>;
  // Of shards 64 * word and up, those that may have an idle worker.
  { view.shards_with_idle(word) } -> std::same_as<Mask>;
  { view.reservation(worker) } -> std::same_as<Reservation>;
  { view.is_parked(worker) } -> std::same_as<bool>;
  // How long a fiber queued there now should expect to wait.
  { view.backlog(worker) } -> std::same_as<Duration>;
  { view.load(worker) } -> std::same_as<Load>;
};

// The backlog of a worker, from what it publishes. A run that has outlasted its average is expected
// to overrun by as much again.
constexpr Duration estimate_backlog(Instant now, Instant run_should_end, std::size_t queued,
                                    Duration mean_run) noexcept {
  const Duration rest = run_should_end > now ? run_should_end - now : now - run_should_end;
  return rest + (mean_run * static_cast<Duration::rep>(queued));
}

template <View V>
bool is_idle(const V& view, WorkerId worker) noexcept {
  const Seat& seat = view.topology().seat(worker);
  return (view.idle(seat.shard) & seat.self) != 0;
}

template <View V>
bool is_reserved(const V& view, WorkerId worker) noexcept {
  const Seat& seat = view.topology().seat(worker);
  return (view.reserved(seat.shard) & seat.self) != 0;
}

// Whether moving a fiber with that load evens a lasting imbalance.
template <View V>
bool is_imbalance(const V& view, WorkerId from, WorkerId to, Load load) noexcept {
  return load > 0 && evens_load(view.load(from), view.load(to), load);
}

// Whether a worker's load is too light to be worth evening out.
template <View V>
bool stays_packed(const Policy& policy, const V& view, WorkerId worker) noexcept {
  return policy.pack && view.load(worker) < tuning::light_load;
}

}  // namespace hearth::detail::policy
