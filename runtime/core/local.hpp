// What one worker's own thread knows and holds: who it is, what it is running, its clock and its
// run list. The placer, the thief and the rest each work on this alone, and keep their own state.
#pragma once

#include <atomic>

#include "core/run_clock.hpp"
#include "core/run_list.hpp"
#include "core/state.hpp"
#include "core/view.hpp"
#include "policy/spin.hpp"

namespace hearth::detail::core {

template <Host H>
class Local {
 public:
  using Fiber = H::Fiber;

  Local(H own_host, Shared<H>& all, WorkerId own) noexcept
      : host{std::move(own_host)},
        shared{all},
        remote{all.remote(own)},
        seat{all.topology.seat(own)},
        id{own},
        clock{host, all, remote},
        list{remote, policy_, clock.now()} {}
  Local(Local&&) = delete;

  [[nodiscard]] State state() const noexcept { return state_; }
  [[nodiscard]] Fiber* running() const noexcept { return running_; }

  // For any thread.
  [[nodiscard]] bool is_running(const Fiber& fiber) noexcept {
    return std::atomic_ref{running_}.load(std::memory_order_relaxed) == &fiber;
  }

  [[nodiscard]] const Policy& policy() const noexcept { return policy_; }
  [[nodiscard]] Instant now() const noexcept { return clock.now(); }
  [[nodiscard]] bool is_spare() const noexcept { return shared.topology.is_spare(id); }
  [[nodiscard]] const policy::Contention& contention() const noexcept { return contention_; }
  [[nodiscard]] bool shares_cpu() const noexcept { return now() < contention_.shared_until(); }
  [[nodiscard]] View<H> view() const noexcept { return {shared, now(), &seat, is_idle()}; }
  [[nodiscard]] View<H> busy_view() const noexcept { return {shared, now(), &seat}; }
  [[nodiscard]] AlarmSetter<H> alarm() const noexcept {
    return {host, policy::watch_period(shares_cpu())};
  }
  void count(Count count) noexcept { remote.counters.add(count); }

  // A strict reservation keeps the queue waiting.
  [[nodiscard]] bool holds_queue_back() const noexcept {
    return policy_.reservation == Policy::Reservation::strict &&
           now() < remote.reserved_until.get();
  }

  // Whether a fiber that arrived now would run at once.
  [[nodiscard]] bool is_free() const noexcept {
    return state_ != State::running && state_ != State::serving && remote.next.empty() &&
           (remote.queued() == 0 || holds_queue_back());
  }

  [[nodiscard]] bool is_idle() const noexcept {
    return is_free() && remote.inbox.empty() && !list.is_closed();
  }

  // Its own or another worker's. The poller tells of each fiber through Placer::wake().
  bool poll_io(Remote<H>& owner, policy::Effort effort, Duration pace = {}) noexcept {
    require<H>(state_ != State::running, "I/O would pass for the running fiber's wakeups");
    if (&owner == &remote) {
      unseen_ = now() - remote.polled_at.get();
      remote.polled_at.set(now());
    }
    const bool woke_any = owner.poller->poll(effort, now(), now() + pace);
    unseen_ = {};
    return woke_any;
  }

  // During a poll of its own: for how long what it finds may have been ready.
  [[nodiscard]] Duration unseen() const noexcept { return unseen_; }

  H host;
  Shared<H>& shared;
  Remote<H>& remote;
  const Seat& seat;
  const WorkerId id;
  RunClock<H> clock;
  RunList<H> list;

 protected:
  ~Local() = default;

  void enter(State next) noexcept {
    require<H>(may_follow(state_, next), "a worker's state changed out of order");
    state_ = next;
  }

  void set_running(Fiber* fiber) noexcept {
    std::atomic_ref{running_}.store(fiber, std::memory_order_relaxed);
  }

  void adopt_policy() noexcept { policy_ = shared.policy(); }

  void note_parked(Duration length) noexcept { contention_.add_parked(length); }

  // A spare is there to share a CPU.
  void review_contention() noexcept {
    if (is_spare() || !has(policy_, policy::Rule::contention) || !contention_.is_due(now())) return;
    if (!contention_.sample(now(), host.cpu_time())) return;
    count(Count::shared_cpu);
    remote.shares_cpu_until.set(contention_.shared_until());
  }

 private:
  Fiber* running_ = nullptr;
  State state_ = State::switching;
  Policy policy_;
  policy::Contention contention_;
  Duration unseen_{};
};

}  // namespace hearth::detail::core
