// What a scheduler's workers share. Any thread may use it, and nothing here takes a lock.
#pragma once

#include "core/remote.hpp"
#include "lockfree/idle_set.hpp"
#include "lockfree/watch.hpp"
#include "lockfree/watchdog.hpp"

namespace hearth::detail::core {

template <Host H>
class Shared {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by who writes
 public:
  using Fiber = H::Fiber;
  using Memory = H::Memory;

  Shared(Topology machine, const Policy& first)
      : topology{std::move(machine)},
        idle_set{topology.shards()},
        watch{topology},
        remotes_(topology.seats()),
        seats_built_{topology.workers()} {
    store_policy(first);
  }

  // Every worker needs one before any starts. Its own thread builds it, to have it nearby. Spares
  // get theirs in order, when they are first needed.
  Remote<H>& add_remote(WorkerId id) {
    remotes_[index(id)] = std::make_unique<Remote<H>>(topology, id);
    if (topology.is_spare(id)) seats_built_.store(index(id) + 1);
    return remote(id);
  }

  // The workers, and then the spares that have a Remote.
  [[nodiscard]] unsigned seats_built() const noexcept { return seats_built_.load(); }
  [[nodiscard]] auto built_seats() const noexcept {
    return topology.all_seats() | std::views::take(seats_built());
  }

  [[nodiscard]] Remote<H>& remote(WorkerId id) const noexcept { return *remotes_[index(id)]; }

  // During a change it may have fields of both the old and the new, and is a valid policy still.
  [[nodiscard]] Policy policy() const noexcept {
    PolicyWords words;
    for (unsigned i = 0; i < words.size(); ++i) words[i] = policy_[i].get();
    return std::bit_cast<PaddedPolicy>(words).policy;
  }

  // One caller at a time, who then announces it.
  void store_policy(const Policy& policy) noexcept {
    const auto words = std::bit_cast<PolicyWords>(PaddedPolicy{policy});
    for (unsigned i = 0; i < words.size(); ++i) policy_[i].set(words[i]);
  }

  // Workers adopt the settings anew when this changes.
  [[nodiscard]] unsigned settings_version() const noexcept { return version_.load(); }

  void announce_settings() noexcept {
    version_.fetch_add(1);
    watch.distrust_all();  // nobody has kept it if the last policy did not steal
    unpark_all();
  }

  [[nodiscard]] bool is_stopping() const noexcept { return stopping_.load(); }

  void stop() noexcept {
    stopping_.store(true);
    unpark_all();
  }

  // The next worker in a round-robin.
  WorkerId next_turn() noexcept {
    return static_cast<WorkerId>(turn_.fetch_add(1, std::memory_order_relaxed) %
                                 topology.workers());
  }

  // The same for homes, which go to one thread of every core before they go to the next.
  WorkerId deal_home() noexcept {
    const unsigned turn = homes_dealt_.fetch_add(1, std::memory_order_relaxed) % topology.workers();
    return first_on_duty_from(topology.across_cores(static_cast<WorkerId>(turn)));
  }

  bool claim(WorkerId worker) noexcept { return idle_set.claim(topology.seat(worker)); }

  // Hands a runnable fiber to a worker. Thieves may take it after `patience`.
  void send(WorkerId to, Fiber& fiber, Duration patience) noexcept {
    fiber.patience = policy::to_span(patience);
    Remote<H>& target = remote(to);
    target.inbox.push(fiber, fiber.pinned ? never : fiber.due + patience);
    target.unpark();
  }

  // The same for a fiber that has nothing to wait for there, but the worker's waking.
  void send_cold(WorkerId to, Fiber& fiber) noexcept {
    send(to, fiber, claim(to) ? tuning::slowest_wake : Duration::zero());
  }

  // The same for one that has reason to wait there.
  void send_warm(WorkerId to, Fiber& fiber, Duration patience) noexcept {
    send(to, fiber, patience + (claim(to) ? tuning::slowest_wake : Duration::zero()));
  }

  // Asks an idle worker to look at `victim`.
  void call_thief(WorkerId thief, WorkerId victim) noexcept {
    if (!claim(thief)) return;
    remote(thief).victim.store(victim);
    remote(thief).unpark();
  }

  // Now and then. A worker that has parked for good must still count how its reservation ended.
  void wake_reserved() noexcept {
    for (const WorkerId id : built_seats()) {
      if (remote(id).reserved_for.get() != policy::FiberKey::none) remote(id).unpark();
    }
  }

  // For a worker that will not be parking. The watchdog is the watcher of last resort.
  void hand_over_watch(const AlarmSetter<H>& alarm, WorkerId worker, Instant now,
                       bool has_parked) noexcept {
    const bool watched = watch.hand_over(worker, now, has_parked, alarm,
                                         [this](WorkerId id) { remote(id).unpark(); });
    if (!watched && has_reserve()) watchdog.arm(alarm.host, now);
  }

  // One caller at a time, who leaves at least one worker. The next review of the spares carries it
  // out.
  template <class IsSurplus>
  void set_surplus(IsSurplus is_surplus) noexcept {
    unsigned count = 0;
    for (unsigned w = 0; w < topology.workers(); ++w) {
      remotes_[w]->is_surplus.set(is_surplus(static_cast<WorkerId>(w)));
      count += remotes_[w]->is_surplus.get() ? 1U : 0U;
    }
    surplus_.store(count);
  }

  [[nodiscard]] unsigned surplus_workers() const noexcept { return surplus_.load(); }

  // Whether any thread runs fibers only in another's stead.
  [[nodiscard]] bool has_reserve() const noexcept {
    return topology.seats() != topology.workers() || surplus_workers() != 0;
  }

  // The first worker from `id` on, wrapping round, that is not inactive.
  [[nodiscard]] WorkerId first_on_duty_from(WorkerId id) const noexcept {
    for (unsigned step = 0; step < topology.workers(); ++step) {
      const auto next = static_cast<WorkerId>((index(id) + step) % topology.workers());
      if (!remote(next).inactive.load()) return next;
    }
    return id;
  }

  void add_counts(Range seats, Stats& stats) const noexcept {
    for (unsigned w = seats.begin; w < std::min(seats.end, seats_built()); ++w)
      remotes_[w]->counters.add_to(stats);
    if (seats.end > topology.workers()) stats.spares_called = spares_called.get();
  }

  const Topology topology;
  IdleSet<Memory> idle_set;
  Watch<Memory> watch;
  alignas(os::cache_span) H::Doorbell monitor;
  Hint<std::uint64_t, Memory> spares_called;
  alignas(os::cache_span) Watchdog<Memory> watchdog;

 private:
  using PolicyWords = std::array<std::uint32_t, 6>;
  struct PaddedPolicy {
    Policy policy;
    std::array<std::byte, sizeof(PolicyWords) - sizeof(Policy)> padding{};
  };

  void unpark_all() noexcept {
    for (const WorkerId id : built_seats()) {
      if (remotes_[index(id)]) remote(id).unpark();
    }
  }

  alignas(os::cache_span) std::vector<std::unique_ptr<Remote<H>>> remotes_;
  std::array<Hint<std::uint32_t, Memory>, std::tuple_size_v<PolicyWords>> policy_;
  Word<unsigned, Memory> seats_built_;
  Word<unsigned, Memory> version_{0};
  Word<unsigned, Memory> surplus_{0};
  Word<bool, Memory> stopping_{false};
  alignas(os::cache_span) Word<unsigned, Memory> turn_{0};
  Word<unsigned, Memory> homes_dealt_{0};
};

}  // namespace hearth::detail::core
