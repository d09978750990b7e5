// What the scheduler learns about data that many fibers use, and where a visit to it runs.
//
// A home either *gathers* its visits on one worker, or leaves them *scattered* wherever their
// fibers are. Single visits cannot show which is better: data that is only read is cold on another
// worker at first and then warm on both, while under scattering written data is cold even at home.
// So a home keeps to one way for a long while, and now and then gives the other a trial.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "policy/record.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

// What a visit needs to know. It changes seldom.
struct HomeAdvice {
  bool gathers = true;
  // A visit that runs elsewhere costs the home's worker more, in fetching the data back, than it
  // spares it.
  bool is_past_help = false;
  Span visit{};  // its length, or zero if that is unknown
  Span stake{};  // what one that is not gathered is taken to lose
  Span gap{};    // from one to the next, if that is a short sleep
  Span queue{};  // the work that is usually queued on its worker
};

struct VisitSample {
  Duration length;
  Duration hop{};       // the cost of getting there
  unsigned weight = 1;  // how many visits it stands for
  bool gathered = true;
  bool is_typical = true;  // of its way, as a gathered visit is only at home with the data there
};

class HomeRecord {
 public:
  // A trial may lose `refill`, and for data that is only read, that much for each of so many
  // caches. Returns whether the home has changed its way.
  bool note(const VisitSample& sample, Duration refill, int caches, Instant now) noexcept {
    visits_ += sample.weight;
    if (sample.gathered != gathers_) return false;
    Span& mean = gathers_ ? gathered_ : scattered_;
    const Duration other = gathers_ ? scattered_ : gathered_;
    const Duration longer = std::max(gathered_, scattered_);
    const Duration length =
        sample.hop +
        (longer == Duration::zero() ? sample.length : without_outlier(sample.length, longer));
    dwelt_ += length;
    if (sample.is_typical) {
      // The first samples find the caches as the other way left them, and are soon forgotten.
      samples_ = std::min(samples_ + 1, 2U * tuning::long_memory);
      mean = blend(mean, length, std::max(1, static_cast<int>(samples_) / 2));
      loss_ = std::max(loss_ + length - other, Duration::zero());
    }
    const bool is_only_read = returned_ != Span::zero() && returned_ - gathered_ < gathered_ / 2;
    const Duration budget =
        (is_only_read ? caches : 1) * std::min(refill, tuning::trial_visits * longer);
    const bool changes = other == Duration::zero() ? samples_ >= tuning::first_trial
                                                   : loss_ > budget || is_trial_due(budget, now);
    if (changes) change_way(now);
    return changes;
  }

  void note_queue(Duration work) noexcept { queue_ = blend(queue_, work); }

  // Of the first visit at home after one that ran elsewhere.
  void note_return(Duration length) noexcept {
    returned_ = returned_ == Span::zero()
                    ? to_span(length)
                    : blend(returned_, without_outlier(length, returned_), tuning::quick_memory);
  }

  [[nodiscard]] bool is_review_due(Instant now) const noexcept {
    return now - reviewed_at_ >= tuning::home_period;
  }

  // Returns the share of a worker that its visits have taken since the last.
  Load review(Instant now) noexcept {
    const Duration period = now - std::exchange(reviewed_at_, now);
    const auto visits = static_cast<Duration::rep>(std::max(std::exchange(visits_, 0U), 1U));
    const Duration gap = (period / visits) - gathered_;
    gap_ = to_span(gap < tuning::short_sleep ? std::max(gap, Duration{1}) : Duration::zero());
    return load_of(visits * Duration{gathered_}, period);
  }

  [[nodiscard]] HomeAdvice advice() const noexcept {
    const Span refetch = returned_ - gathered_;
    return {.gathers = gathers_,
            .is_past_help = refetch > gathered_,
            .visit = scattered_ == Span::zero() ? gathered_ : std::min(scattered_, gathered_),
            .stake = std::max({scattered_ - gathered_, refetch, gathered_}),
            .gap = gap_,
            .queue = queue_};
  }

 private:
  // Homes that share caches gain only by gathering together, so trials begin at round times.
  bool is_trial_due(Duration budget, Instant now) noexcept {
    if (dwelt_ < tuning::trial_rarity * budget) return false;
    if (trial_at_ == never) {
      const auto since =
          static_cast<std::uint64_t>(std::max((now - changed_at_).count(), Duration::rep{1}));
      const Duration round{static_cast<Duration::rep>(std::bit_floor(since))};
      trial_at_ = now + round - (now.time_since_epoch() % round);
    }
    return now >= trial_at_;
  }

  void change_way(Instant now) noexcept {
    gathers_ = !gathers_;
    samples_ = 0;
    loss_ = dwelt_ = {};
    changed_at_ = now;
    trial_at_ = never;
  }

  bool gathers_ = true;
  Span gathered_{};  // the mean of such visits, with their hops
  Span scattered_{};
  Span returned_{};
  unsigned samples_ = 0;  // since it changed its way, as are the next two
  Duration dwelt_{};
  Duration loss_{};  // against the other way, over the worst stretch that ends now
  Instant changed_at_;
  Instant trial_at_ = never;
  unsigned visits_ = 0;  // since the last review
  Span gap_{};
  Span queue_{};
  Instant reviewed_at_;
};

// How many caches a trial may have to fill.
constexpr int caches_to_fill(unsigned workers) noexcept {
  return static_cast<int>(std::max(1U, workers / 4));
}

struct Route {
  WorkerId worker = no_worker;  // none if the visit runs where its fiber is
  Duration patience{};
  Duration hop{};
};

struct Visitor {
  const FiberRecord& record;
  WorkerId here;
  bool leaves_work;  // its worker has something else to run meanwhile
  Duration hop;      // what sending it within the LLC costs, but for its own state
};

// For a home that gathers its visits on `home`. A wait there loses nothing but the idleness here,
// so a busy visitor does not disturb the lines that show how long it would be.
template <View V>
Route route_visit(const V& view, const HomeAdvice& advice, WorkerId home, const Visitor& visitor,
                  Instant now) noexcept {
  const Distance distance = view.topology().distance(visitor.here, home);
  const bool is_unknown = advice.visit == Span::zero();
  const Duration stake = scale_by(std::max(distance, Distance::llc), advice.stake);
  const Duration own = visitor.record.own_move_cost(distance);
  const bool is_idle_there = home != visitor.here && is_idle(view, home);
  Duration patience = tuning::move_weight * Duration{advice.stake};
  if (advice.is_past_help) {
    patience += tuning::queues_outwaited * Duration{advice.queue};
  } else if (!is_unknown && !visitor.leaves_work && !is_idle_there &&
             view.backlog(home, now) > tuning::move_weight * stake) {
    return {};
  }
  if (home == visitor.here) return {home, patience};
  if (distance <= Distance::core || (!is_unknown && own > stake)) return {};
  const Duration wake = is_idle_there ? wake_cost(view, home) : Duration::zero();
  return {home, std::max(patience, tuning::handoff_patience),
          scale_by(distance, visitor.hop) + own + wake};
}

// Whether a home with that load moves, between workers whose own work takes those shares. Their
// loads would mislead: when both are nearly full, nearly all the waiting is for the fuller.
constexpr bool home_moves(Load from, Load to, Load home) noexcept {
  return from > tuning::unpacked_load && evens_load(from, to, std::max(home, full_load / 32));
}

}  // namespace hearth::detail::policy
