#include "policy/admission.hpp"

namespace hearth::detail::policy {
namespace {

// Multiples of the allowed wait, by rank. The queue then settles where only the lowest is refused.
constexpr std::array<double, priority_count> leeway{2, 1, 0.5};

double seconds_in(Seconds span) noexcept { return span.count(); }

}  // namespace

Verdict Gate::enter(const Arrival& arrival, Pass& pass) noexcept {
  advance(arrival.now);
  if (in_flight_.count() == 0) progressed_at_ = now_;
  const double inside = rate_ > 0 ? std::max((in_flight_.count() / rate_) - own_.value, 0.0) : 0;
  if (!is_shedding_) watch(arrival, inside);
  const double believed = is_shedding_ || requests_are_slow() ? inside : 0;
  wait_ = seconds_in(arrival.queued) + believed;

  const Verdict verdict = judge(arrival, believed);
  ++round_.arrived;
  if (verdict != Verdict::admitted) {
    ++round_.refused;
    round_.met_limit |= verdict != Verdict::workers_busy;
    refused_at_ = now_;
    return verdict;
  }
  round_.lowest_rank = std::max(round_.lowest_rank, rank(arrival.priority));
  admitted_at_ = now_;
  pass = {.admitted_at = now_, .is_sample = takes_sample(), .period = in_flight_.add()};
  return verdict;
}

void Gate::leave(const Pass& pass, Instant now) noexcept {
  advance(now);
  // One that was kept says nothing of the others, unless most are.
  const bool was_kept = !in_flight_.remove(pass.period);
  kept_share_.add(was_kept ? 1 : 0, tuning::round_requests);
  if (!was_kept || kept_share_.value > 0.5) {
    const double time = std::min(seconds_in(now_ - pass.admitted_at), 2 * seconds_in(period()));
    latency_.add(time, tuning::round_requests);
    if (pass.is_sample) own_.add(time, tuning::most_samples);
  }
  progressed_at_ = now_;
  ++round_.left;
}

Instant Gate::sheds_until() const noexcept {
  const auto own = std::chrono::duration_cast<Duration>(Seconds{own_.value});
  return is_shedding_ ? refused_at_ + tuning::longest_round + own : Instant{};
}

void Gate::watch(const Arrival& arrival, double inside) noexcept {
  const double queued = seconds_in(arrival.queued);
  const double tolerated = std::clamp(slack(arrival), allowance(), tuning::tolerance * allowance());
  // Requests that time out together make the rate swing, but not the latency.
  const double steady = inside > 0 ? std::max(inside, latency_.value - own_.value) : 0;
  const double length = static_cast<double>(arrival.queue_length) + in_flight_.count();
  const bool stands = queues_[rank(arrival.priority)].stands(now_, (queued + steady) / tolerated,
                                                             length, Seconds{allowance()});
  if (stands && (queued > tolerated || requests_are_slow())) set_shedding(true);
}

Verdict Gate::judge(const Arrival& arrival, double inside) const noexcept {
  if (arrival.deadline <= now_) return Verdict::too_late;
  // Whatever has been learned, some request gets the chance to prove it wrong.
  if (now_ - admitted_at_ >= tuning::longest_round) return Verdict::admitted;
  if (!is_shedding_) {
    const bool is_too_late = inside > std::max(1.5 * slack(arrival), allowance());
    return is_too_late ? Verdict::too_late : Verdict::admitted;
  }

  const unsigned own_rank = rank(arrival.priority);
  if (seconds_in(arrival.queued) > allowance() * leeway[own_rank]) return Verdict::workers_busy;
  const double share = probe_.wanted != 0 && own_rank >= probe_.rank ? 0.5 : 1;
  if (in_flight_.count() >= share * limit(own_rank)) return Verdict::too_many;
  return inside > std::max(slack(arrival), 0.0) ? Verdict::too_late : Verdict::admitted;
}

// With no more in flight than `rate * own time`, a queue cannot make that time seem longer. If it
// is thought too short, the slow requests that raise the number beyond that are samples themselves.
bool Gate::takes_sample() noexcept {
  const double count = in_flight_.count();
  if (first_samples_ != 0) {
    --first_samples_;
    return true;
  }
  if (!is_shedding_) return count <= rate_ * std::max(own_.value, seconds_in(tuning::allowed_wait));
  if (probe_.wanted == 0 || count >= limit(probe_.rank) / 2) return false;
  if (probe_.wanted == tuning::round_requests) probe_.until = now_ + tuning::longest_round;
  probe_.wanted = now_ < probe_.until ? probe_.wanted - 1 : 0;
  return true;
}

Seconds Gate::period() const noexcept {
  return std::max<Seconds>(tuning::longest_queue, Seconds{8 * own_.value});
}

double Gate::allowance() const noexcept {
  return std::max({seconds_in(tuning::allowed_wait), rate_ > 0 ? tuning::allowed_queue / rate_ : 0,
                   own_.value / 2});
}

double Gate::limit(unsigned rank) const noexcept {
  return std::max(rate_ * (own_.value + (allowance() * leeway[rank])), 1.0);
}

// Half of the time that it could wait and still end by its deadline, since times vary.
double Gate::slack(const Arrival& arrival) const noexcept {
  return (seconds_in(arrival.deadline - now_) - own_.value) / 2;
}

// Below capacity the rate is only that of past arrivals, and a rise in those passes for a queue.
// So the wait inside is believed only once requests have taken longer, or have stopped ending. The
// fewer the samples of their own time, the longer they must take.
bool Gate::requests_are_slow() const noexcept {
  if (own_.count == 0) return false;
  const double stalled = seconds_in(now_ - progressed_at_ - tuning::standing_time);
  const double doubt = 1 + (static_cast<double>(tuning::fewest_samples) / own_.count);
  return std::max(latency_.value, stalled) > own_.value + (doubt * allowance());
}

void Gate::advance(Instant now) noexcept {
  now_ = std::max(now, now_);  // callers read the clock before they take the lock
  in_flight_.age(now_, period());
  // Requests that have merely become slower were mistaken for a queue.
  const bool was_mistaken = own_.value > (2 * own_at_first_) + seconds_in(tuning::allowed_wait);
  if (is_shedding_ && (now_ >= sheds_until() || was_mistaken)) set_shedding(false);
  const Seconds beyond_own = now_ - round_.began - Seconds{own_.value};
  const bool has_enough = round_.left >= tuning::round_requests;
  if (beyond_own >= (has_enough ? tuning::shortest_round : tuning::longest_round)) end_round();
}

void Gate::end_round() noexcept {
  const Round round = std::exchange(round_, {.began = now_, .has_probe = probe_.wanted != 0});
  if (round.has_probe) return;  // which held the rate down
  const double rate = std::max(round.left, 1U) / seconds_in(now_ - round.began);
  // One low rate would lower the limit, and that the next rate.
  rate_ = std::max(rate, is_shedding_ ? last_rate_ : 0);
  last_rate_ = rate;
  if (!is_shedding_) return;
  if (round.refused * 8 < round.arrived) {
    set_shedding(false);
  } else if (round.met_limit) {
    plan_probe(round);
  }
}

// A rate that falls means that requests have changed, or that the limit is too low for them. An own
// time that falls was learned from a queue, and may fall further.
void Gate::plan_probe(const Round& round) noexcept {
  left_since_probe_ += round.left;
  peak_since_probe_ = std::max(peak_since_probe_, rate_);
  const bool is_in_doubt = rate_ < peak_since_probe_ * 2 / 3 || own_.value < 0.9 * probe_.own;
  const bool is_due =
      own_.count <= tuning::fewest_samples ||
      (left_since_probe_ >= tuning::requests_between_probes && now_ >= probe_.until);
  if (!is_in_doubt && !is_due) return;
  if (is_in_doubt) own_.count = std::min(own_.count, tuning::fewest_samples);
  probe_ = {.until = now_,
            .wanted = tuning::round_requests,
            .rank = round.lowest_rank,
            .own = own_.value};
  round_.has_probe = true;
  peak_since_probe_ = rate_;
  left_since_probe_ = 0;
}

void Gate::set_shedding(bool on) noexcept {
  is_shedding_ = on;
  refused_at_ = now_;
  round_.arrived = round_.refused = 0;
  own_at_first_ = own_.value;
  probe_ = {};
  peak_since_probe_ = rate_;
  left_since_probe_ = 0;
  for (StandingQueue& queue : queues_) queue.forget();
}

}  // namespace hearth::detail::policy
