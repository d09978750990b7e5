// Carries out what policy/home.hpp decides. A host's visit is route(), a move if that says so,
// arrive(), the work, and depart().
#pragma once

#include <hearth/detail/visit.hpp>
#include <mutex>

#include "core/home.hpp"
#include "core/line_probe.hpp"
#include "core/meter.hpp"
#include "core/reserver.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

template <Host H>
class Homing {
 public:
  using Fiber = H::Fiber;
  using Home = core::Home<typename H::Memory>;

  Homing(Local<H>& worker, Meter<H>& meter, Reserver<H>& reserver) noexcept
      : w_{worker}, meter_{meter}, reserver_{reserver} {}

  // For the running fiber, or for a new one that it spawns.
  policy::Route route(const Fiber& fiber, Home& home, bool is_new = false) noexcept {
    if (!heeds_homes(w_.policy(), fiber) || !home.gathers.get()) return {};
    const WorkerId to = worker_of(w_.shared, home);
    if (to == w_.id && !is_new) return {to};
    if (is_stuck(w_.shared, home, to, w_.now())) return {};
    const policy::Visitor visitor{
        fiber.record, w_.id, is_new || w_.remote.waiting() != 0,
        line_probe_.cost() * (is_new ? tuning::spawn_hop_lines : tuning::visit_hop_lines)};
    return policy::route_visit(w_.busy_view(), home.advice(), to, visitor, w_.now());
  }

  // What it cost to bring the running fiber, if it was spawned with a home.
  [[nodiscard]] Duration hop_of_spawn() const noexcept {
    const Distance distance = w_.shared.topology.distance(meter_.came_from(), w_.id);
    return policy::scale_by(distance, line_probe_.cost() * tuning::spawn_hop_lines);
  }

  // The running fiber is about to be moved by that route.
  void set_out(Home& home) noexcept {
    Fiber& fiber = *w_.running();
    w_.count(Count::went_home);
    if (fiber.left == no_worker && !w_.is_spare()) fiber.left = w_.id;
    fiber.is_at_home = true;
    fiber.home = &home;
  }

  // Unless the answer is gathered or timed, the visit needs no depart().
  Stay arrive(Home& home, Duration hop) noexcept {
    Stay stay{.gathered = home.gathers.get(), .weight = draw_sample(home), .hop = hop};
    if (stay.gathered) {
      w_.running()->kind = policy::no_kind;  // its life says nothing of what its own moves cost
      if (!is_here(home)) home.data.set(Whereabouts::leaving);
    }
    stay.is_timed = stay.weight != 0 || (stay.gathered && home.data.get() != Whereabouts::home);
    if (stay.is_timed) stay.began = run_time();
    stay.waits = waits();
    return stay;
  }

  void depart(Home& home, const Stay& stay) noexcept {
    const policy::HomeAdvice advice = home.advice();
    const Duration length =
        stay.is_timed ? Duration{std::max(static_cast<std::int32_t>(run_time() - stay.began), 1)}
                      : Duration{advice.visit};
    bool is_typical = true;
    bool is_return = false;
    const bool at_home = stay.gathered && is_here(home);
    meter_.add_visit(length, at_home || !stay.gathered);
    if (stay.gathered) {
      if (at_home) reserver_.note_visit({policy::key_of(&home), advice.gap, advice.stake});
      is_return = at_home && home.data.get() == Whereabouts::away;
      is_typical = at_home && !is_return;
      if (!is_typical) home.data.set(at_home ? Whereabouts::home : Whereabouts::away);
    }
    if (stay.weight != 0 || (is_return && stay.is_timed)) {
      // A wait, most likely for the data's lock, costs about what a hop does.
      const int lines = waits() != stay.waits ? tuning::visit_hop_lines : 0;
      learn(
          home,
          {length, stay.hop + (lines * line_probe_.cost()), stay.weight, stay.gathered, is_typical},
          is_return);
    }
  }

 private:
  [[nodiscard]] bool is_here(const Home& home) const noexcept {
    const WorkerId its = home.worker.get();
    return its == w_.id || (index(its) < w_.shared.topology.workers() &&
                            w_.shared.topology.distance(its, w_.id) <= Distance::core);
  }

  // How many visits this one stands for: none, unless it is to be timed.
  unsigned draw_sample(const Home& home) noexcept {
    constexpr Duration spacing = tuning::visit_sample_spacing;
    const Duration usual = home.visit.get();
    if (usual == Duration::zero()) return 1;
    const Duration length = std::clamp(usual, spacing / tuning::longest_visit_stride, spacing);
    unsampled_visits_ += length;
    if (unsampled_visits_ < spacing) return 0;
    unsampled_visits_ -= spacing;
    return static_cast<unsigned>(spacing / length);
  }

  [[nodiscard]] std::uint64_t waits() const noexcept {
    return static_cast<std::uint64_t>(w_.running()->word.ticket());
  }

  // The running fiber's, in nanoseconds, which leaves out its waits.
  std::uint32_t run_time() noexcept {
    const Duration running = w_.clock.read() - w_.clock.span_began();
    return w_.running()->life.nanoseconds() + static_cast<std::uint32_t>(running.count());
  }

  [[gnu::noinline]] void learn(Home& home, const policy::VisitSample& sample,
                               bool is_return) noexcept {
    const std::unique_lock lock{home.lock, std::try_to_lock};
    if (!lock) return;
    const Instant now = w_.now();
    line_probe_.probe_if_due(w_.host, w_.shared, w_.id, now);
    if (sample.gathered && home.worker.get() == w_.id) {
      home.record.note_queue(w_.remote.mean_run.get() *
                             static_cast<Duration::rep>(w_.remote.queued()));
      if (now - home.served_at.get() >= tuning::stuck_after / 2) home.served_at.set(now);
    }
    if (is_return) home.record.note_return(sample.length);
    const bool has_changed =
        sample.weight != 0 &&
        home.record.note(sample, policy::refill_time(w_.seat.thread),
                         policy::caches_to_fill(w_.shared.topology.workers()), now);
    if (has_changed) home.data.set(Whereabouts::away);
    const bool is_due = home.record.is_review_due(now);
    if (is_due) consider_moving(home, home.record.review(now));
    if (has_changed || is_due || is_return) home.publish();
  }

  // One home at a time leaves or joins a worker, so that its figures show each move before the
  // next.
  void consider_moving(Home& home, policy::Load load) noexcept {
    if (!home.gathers.get() || !w_.policy().balance) return;
    const Instant now = w_.now();
    const WorkerId from = worker_of(w_.shared, home);
    const auto round = static_cast<unsigned>(now.time_since_epoch().count());
    const WorkerId to = policy::balance_partner(w_.shared.topology, from, round);
    if (to == no_worker) return;
    Remote<H>& source = w_.shared.remote(from);
    Remote<H>& target = w_.shared.remote(to);
    const Instant moved_at = std::max(source.homes_moved_at.get(), target.homes_moved_at.get());
    if (target.is_surplus.get() || now - moved_at < tuning::home_period ||
        !policy::home_moves(own_work(from), own_work(to), load)) {
      return;
    }
    source.homes_moved_at.set(now);
    target.homes_moved_at.set(now);
    home.worker.set(to);
    w_.count(Count::homes_moved);
  }

  [[nodiscard]] policy::Load own_work(WorkerId worker) const noexcept {
    const Remote<H>& remote = w_.shared.remote(worker);
    return policy::bring_up_to_date(remote.own_work.get(), w_.now() - remote.load_measured_at.get(),
                                    [&] { return remote.is_busy() ? 1 : 0; });
  }

  Local<H>& w_;
  Meter<H>& meter_;
  Reserver<H>& reserver_;
  LineProbe line_probe_;
  Duration unsampled_visits_{};  // about how long they took, since one was timed
};

}  // namespace hearth::detail::core
