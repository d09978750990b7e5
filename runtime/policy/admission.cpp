#include "policy/admission.hpp"

namespace hearth::detail::policy {
namespace {

constexpr unsigned first_sample = 8;

// Multiples of the allowed wait, by rank. The queue then settles where only the lowest is refused.
constexpr std::array<double, priority_count> leeway{2, 1, 0.5};

double seconds_in(Seconds span) noexcept { return span.count(); }

}  // namespace

Gate::Gate(Instant now) noexcept : now_{now}, round_{now} { begin_sample(); }

Verdict Gate::enter(const Arrival& arrival, Pass& pass) noexcept {
  advance(arrival.now);
  const unsigned own_rank = rank(arrival.priority);
  const double inside = wait_inside();
  wait_ = seconds_in(arrival.queued) + inside;
  if (!is_shedding_ && queues_[own_rank].stands(now_, wait_ / allowance())) set_shedding(true);

  const Verdict verdict = judge(arrival, inside);
  ++round_.arrived;
  if (verdict != Verdict::admitted) {
    ++round_.refused;
    round_.met_limit |= verdict == Verdict::too_many;
    refused_at_ = now_;
    return verdict;
  }
  round_.lowest_rank = std::max(round_.lowest_rank, own_rank);
  admitted_at_ = now_;
  ++in_flight_;
  pass = {now_, arrival.deadline, sample_.join(now_)};
  return verdict;
}

void Gate::leave(const Pass& pass, Instant now) noexcept {
  advance(now);
  const Duration time = now_ - pass.admitted_at;
  --in_flight_;
  ages_ -= time;
  sample_.leave(pass.sample, time);
  round_.times.add(seconds_in(time));
  if (now_ < pass.deadline) ++round_.in_time;
}

bool Gate::is_shedding(Instant now) const noexcept {
  return is_shedding_ && now - refused_at_ < tuning::longest_round + Seconds{own_.mean()};
}

Verdict Gate::judge(const Arrival& arrival, double inside) const noexcept {
  const double left = seconds_in(arrival.deadline - now_);
  if (left <= 0) return Verdict::too_late;
  if (!is_shedding_) return left < inside - allowance() ? Verdict::too_late : Verdict::admitted;

  // Whatever has been learned, some request gets the chance to prove it wrong.
  if (now_ - admitted_at_ >= tuning::longest_round) return Verdict::admitted;
  const unsigned own_rank = rank(arrival.priority);
  const double allowed = allowance() * leeway[own_rank];
  if (seconds_in(arrival.queued) > allowed) return Verdict::workers_busy;
  const bool is_probed = is_probing_ && sample_.is_open() && own_rank >= probed_rank_;
  const double limit = is_probed ? std::max(std::round(tuning::probe_share * rate_ * own_.mean()), 1.0)
                                 : rate_ * (own_.mean() + allowed);
  if (static_cast<double>(in_flight_) >= limit) return Verdict::too_many;
  return inside > 0 && left < inside + own_.mean() ? Verdict::too_late : Verdict::admitted;
}

double Gate::allowance() const noexcept {
  const double doubt = is_shedding_ ? 0 : 3 * own_.error();
  return std::max({seconds_in(tuning::allowed_wait), rate_ > 0 ? tuning::allowed_queue / rate_ : 0,
                   (own_.mean() / 2) + doubt});
}

// Below capacity the rate is only that of past arrivals, and a rise in those would pass for a
// queue. Their ages tell the two apart: in a queue, the mean is half of the wait.
double Gate::wait_inside() const noexcept {
  if (in_flight_ == 0 || own_.count == 0 || rate_ == 0) return 0;
  const auto count = static_cast<double>(in_flight_);
  const double by_rate = (count / rate_) - own_.mean();
  const double by_age = 2 * ((seconds_in(ages_) / count) - own_.mean_age());
  return std::max(is_shedding_ ? by_rate : std::min(by_rate, by_age), 0.0);
}

void Gate::advance(Instant now) noexcept {
  now = std::max(now, now_);  // callers read the clock before they take the lock
  ages_ += (now - std::exchange(now_, now)) * static_cast<Duration::rep>(in_flight_);
  if (is_shedding_ && !is_shedding(now_)) set_shedding(false);
  if (sample_.is_complete(now_)) {
    learn(sample_.times());
    begin_sample();
  }
  const Seconds beyond_own = now_ - round_.began - Seconds{own_.mean()};
  const bool has_enough = round_.times.count >= tuning::round_requests;
  if (beyond_own >= (has_enough ? tuning::shortest_round : tuning::longest_round)) end_round();
}

void Gate::end_round() noexcept {
  const Round round = std::exchange(round_, {.began = now_, .has_probe = is_probing_});
  const double rate = std::max(round.in_time, 1U) / seconds_in(now_ - round.began);
  if (round.has_probe) {  // which held the rate down
    rate_ = std::max(rate_, rate);
    return;
  }
  const double aim = own_.mean() + (allowance() * leeway[0]);
  // One low rate would lower the limit, and that the next rate.
  rate_ = std::max(rate, is_shedding_ ? last_rate_ : 0);
  last_rate_ = rate;
  if (!is_shedding_) return;
  if (round.refused * 8 < round.arrived) return set_shedding(false);
  if (rounds_to_probe_ != 0) --rounds_to_probe_;
  if (round.met_limit && (rounds_to_probe_ == 0 || round.times.mean() > aim)) {
    probed_rank_ = round.lowest_rank;
    is_probing_ = round_.has_probe = true;
    begin_sample();
  }
}

// Under overload every request meets the allowed queue, so only a probe shows its own time.
void Gate::learn(const Times& times) noexcept {
  if (is_probing_) {
    const double change = std::abs(times.mean() - own_.mean());
    is_probing_ = change > std::max(own_.mean() / 5, 2 * times.error());
    own_.keep(is_probing_ ? 0 : std::min(3 * times.count / own_.count, 1.0));
    own_.add(times);
    rounds_to_probe_ = tuning::rounds_between_probes;
  } else if (!is_shedding_) {
    if (++samples_ > tuning::remembered_samples) own_.keep(1 - (1 / tuning::remembered_samples));
    // Each sample has the same say, whatever the load was.
    Times weighed = times;
    weighed.keep(std::min(tuning::round_requests / times.count, 1.0));
    own_.add(weighed);
  }
}

void Gate::begin_sample() noexcept {
  const bool is_first = own_.count == 0;
  sample_.begin(now_, is_first ? first_sample : tuning::round_requests,
                is_first ? Duration{} : tuning::shortest_round / 2);
}

void Gate::set_shedding(bool on) noexcept {
  is_shedding_ = on;
  is_probing_ = false;
  rounds_to_probe_ = 0;
  refused_at_ = now_;
  round_.arrived = round_.refused = 0;
  for (StandingQueue& queue : queues_) queue.forget();
  begin_sample();
}

}  // namespace hearth::detail::policy
