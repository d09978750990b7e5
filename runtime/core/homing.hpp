// Carries out what policy/home.hpp decides. A host's visit is route(), a move if that says so,
// arrive(), the work, and depart().
#pragma once

#include <hearth/detail/visit.hpp>
#include <mutex>

#include "core/home.hpp"
#include "core/local.hpp"
#include "core/meter.hpp"

namespace hearth::detail::core {

template <Host H>
class Homing {
 public:
  using Home = core::Home<typename H::Memory>;

  Homing(Local<H>& worker, Meter<H>& meter) noexcept : w_{worker}, meter_{meter} {}

  // For the running fiber, or for a new one that it spawns.
  policy::Route route(H::Fiber& fiber, Home& home) noexcept {
    const WorkerId anchor = anchor_of(w_.policy(), w_.shared, home, fiber, w_.now());
    if (anchor == no_worker) return {};
    const policy::Route route =
        policy::route_visit(anchor, distance_to(anchor), home.move_cost.get(), fiber.record);
    if (route.worker != no_worker && route.worker != w_.id) {
      w_.count(Count::went_home);
      fiber.is_at_home = true;
    }
    return route;
  }

  // A visit that is worth a hop is always timed, or its fiber would take the home's move cost for
  // its own.
  Stay arrive(Home& home) noexcept {
    const WorkerId before = home.marked_by.get();
    if (before != no_worker) home.marked_by.set(no_worker);
    if (before == no_worker && !home.gathers()) return {};
    return {.is_timed = true, .before = static_cast<std::uint16_t>(before), .began = run_time()};
  }

  void depart(Home& home, const Stay& stay) noexcept {
    if (stay.is_timed) {
      const Duration length{std::max(static_cast<std::int32_t>(run_time() - stay.began), 1)};
      meter_.add_foreign_time(length);
      if (stay.before < w_.shared.topology.seats()) learn(home, length, WorkerId{stay.before});
    }
    const Duration usual = home.usual_visit.get();
    unsampled_ += std::max(usual, tuning::visit_sample_spacing / tuning::longest_stride);
    if (unsampled_ < tuning::visit_sample_spacing && usual != Duration::zero()) return;
    unsampled_ = {};
    home.marked_by.set(w_.id);
  }

 private:
  [[nodiscard]] Distance distance_to(WorkerId other) const noexcept {
    return w_.shared.topology.distance(w_.id, other);
  }

  // The running fiber's, in nanoseconds, which leaves out its waits.
  std::uint32_t run_time() noexcept {
    const Duration running = w_.clock.read() - w_.clock.span_began();
    return w_.running()->life.nanoseconds + static_cast<std::uint32_t>(running.count());
  }

  [[gnu::noinline]] void learn(Home& home, Duration length, WorkerId before) noexcept {
    const std::unique_lock lock{home.lock, std::try_to_lock};
    if (!lock) return;
    if (home.visits.warm() == Duration::zero()) home.reviewed_at = w_.now();
    home.visits.note(length, distance_to(before));
    home.usual_visit.set(policy::to_span(home.visits.warm()));
    if (w_.now() - home.reviewed_at < tuning::balance_period) return;
    home.reviewed_at = w_.now();
    if (home.gathers() && w_.policy().balance && !w_.is_spare()) consider_moving(home);
    home.move_cost.set(policy::to_span(home.visits.estimate()));
  }

  // The more of its visits are stolen, the likelier it is that a thief makes its review.
  void consider_moving(Home& home) noexcept {
    const WorkerId from = home.worker.get();
    const View<H> view = w_.busy_view();
    if (index(from) >= w_.shared.topology.workers() ||
        !policy::home_moves(view.load(from), view.load(w_.id), distance_to(from))) {
      return;
    }
    home.worker.set(w_.id);
    w_.count(Count::homes_moved);
  }

  Local<H>& w_;
  Meter<H>& meter_;
  Duration unsampled_{};  // about how long its visits have taken, since it marked one
};

}  // namespace hearth::detail::core
