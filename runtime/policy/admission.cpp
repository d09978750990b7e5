#include "policy/admission.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hearth::detail::policy {

using namespace std::chrono_literals;

Verdict Gate::enter(const Arrival& arrival, Pass& pass) noexcept {
  advance(arrival.now);
  if (arrival.deadline <= s_.now) return Verdict::too_late;
  const bool is_busy = waits_too_long(arrival);
  const bool is_full = in_flight() >= s_.limit * tuning::leeway[rank(arrival.priority)];
  // Tickets that never end could fill the limit, so now and then a request goes to find out.
  const Seconds gap = s_.now - s_.admitted_at;
  if (is_busy || (is_full && gap < std::clamp<Seconds>(s_.inside, tuning::long_round, 1s))) {
    s_.sheds_until = s_.now + tuning::overload_linger;
    return is_busy ? Verdict::workers_busy : Verdict::too_many;
  }

  s_.admitted_at = s_.now;
  const unsigned count = ++s_.in_flight[period_ % 2] + s_.in_flight[(period_ + 1) % 2];
  pass = {s_.now, arrival.deadline, arrival.queued, count, period_};
  if (!is_full && s_.round.closed == never) follow(pass);
  watch_arrivals(pass, gap);
  return Verdict::admitted;
}

void Gate::leave(const Pass& pass, Instant now) noexcept {
  const bool has_deadline = pass.deadline != never;
  const Seconds budget = has_deadline ? pass.deadline - pass.admitted_at : tuning::default_budget;
  const Seconds meant = has_deadline ? budget / 2 : tuning::default_aim;
  const Seconds inside = std::clamp(now, pass.admitted_at + 1ns, pass.deadline) - pass.admitted_at;
  const Seconds latency = inside + pass.queued;
  if (pass.round == round_) {
    const bool has_missed = has_deadline && latency >= budget;
    ++(has_missed ? s_.round.missed : s_.round.in_time);
    if (!has_missed) s_.round.cost += latency / meant;
  }
  advance(now);
  if (period_ - pass.period >= 2) return;

  --s_.in_flight[pass.period % 2];
  ++s_.surge.left;
  const bool is_first = s_.inside == 0s;
  if (is_first) s_.surge.usual = inside;
  s_.inside += (inside - s_.inside) / (is_first ? 1 : tuning::few_requests);
  s_.used += ((latency / budget) - s_.used) / (is_first ? 1 : tuning::few_requests);
  watch_latency(pass, s_.used * (budget / meant), is_first);
  // A ticket that later ones have long overtaken is in no queue, so it stops counting.
  if (pass.period == period_ && now - s_.aged_at >= patience(tuning::long_round)) {
    s_.aged_at = now;
    s_.in_flight[++period_ % 2] = 0;
  }
}

// A time by which ordinary requests have ended, however slow the service is.
Seconds Gate::patience(Seconds at_least) const noexcept {
  return std::max(at_least, 4 * s_.inside);
}

bool Gate::waits_too_long(const Arrival& arrival) noexcept {
  const Seconds queued = arrival.queued / tuning::leeway[rank(arrival.priority)];
  if (arrival.deadline != never) {
    const Seconds budget = arrival.deadline - s_.now;
    // The time inside counts extra, since it may hold more turns of the same queue.
    return queued > std::max((budget - (1.5 * s_.inside)) / 2, budget / 8);
  }
  if (s_.now < s_.sheds_until) return queued > std::max<Seconds>(tuning::default_aim, s_.inside);
  // The waits in a burst rise until it has gone, so only the queue's length shows that it drains.
  const Seconds longest = patience(tuning::default_budget / 2);
  if (queued < longest / 2) s_.calm_queue = arrival.queue_length;
  return queued > longest && arrival.queue_length > s_.calm_queue * 5 / 4;
}

void Gate::advance(Instant now) noexcept {
  // Callers read the clock before they take the lock, so it may seem to go back a little.
  if (now < s_.now - 1s || now - s_.now > patience(tuning::longest_silence)) {
    s_ = {};
    period_ += 2;
    ++round_;
  }
  s_.now = now;
  if (now >= s_.sheds_until) s_.limit = none;
  if (s_.round.closed != never) review_round();
}

// A round takes as long as its requests do, and the queue would fill meanwhile. So two earlier
// signs set the first limit. One is that arrivals have leapt, and go on, and mostly do not leave.
// It needs no slow request to end, which hardly any does while they all share a processor.
void Gate::watch_arrivals(const Pass& pass, Seconds gap) noexcept {
  const bool has_deadline = pass.deadline != never;
  const Seconds grace = has_deadline ? (pass.deadline - s_.now) / 3 : 2 * tuning::default_aim;
  s_.rate = (s_.rate * (1 - std::min(gap.count(), 1.0))) + 1;
  Surge& surge = s_.surge;
  const Seconds age = s_.now - surge.began;
  const double explained = std::max(surge.left, s_.rate * age.count());
  const bool is_known = has_deadline || s_.last.cost != none;
  if (!is_known || s_.limit != none || gap > grace / 2 || surge.admitted + 2 < 1.5 * explained) {
    surge = {.began = s_.now, .usual = s_.inside};
    return;
  }
  surge.grace += grace;
  surge.peak = std::max(surge.peak, in_flight());
  const Seconds due = surge.grace / ++surge.admitted;
  if (surge.usual > 0s && surge.usual < 1.5 * due && age > std::max(due, 2 * surge.usual) &&
      in_flight() >= surge.peak && surge.admitted > 2 * (explained + tuning::few_requests)) {
    s_.last = {in_flight(), none};
    begin_round(std::max(in_flight() / 4, surge.left));
  }
}

// The other is that latency and the number in flight rise together. When a back end merely turns
// slow, that number has stopped rising by the time that the first slow request ends.
void Gate::watch_latency(const Pass& pass, double cost, bool is_first) noexcept {
  const double calm = std::max(s_.calm_used, 0.25);
  const bool has_risen = s_.used > (1.5 * calm) + 0.125;
  const double excess = s_.limit == none ? in_flight() - (1.25 * s_.calm_in_flight) : 0;
  if (is_first || s_.used <= calm || (has_risen && excess <= 0)) {
    s_.calm_used = s_.used;
    s_.calm_in_flight = in_flight();
  } else if (has_risen && excess > 2 * std::sqrt(in_flight())) {
    s_.last = {in_flight(), none};
    begin_round(std::max(pass.in_flight / cost, in_flight() / 8));
  }
}

// A round takes requests until the first of them has left, so that it sees a settled queue.
void Gate::follow(Pass& pass) noexcept {
  Round& round = s_.round;
  pass.round = round_;
  if (++round.admitted == 1) round.opened = s_.now;
  round.in_flight += in_flight();
  round.has_deadlines |= pass.deadline != never;
  // Until some request has ended, only a deadline tells a stall from a service that is slow.
  const Seconds untold = s_.inside > 0s ? patience(tuning::default_budget) : 1h;
  round.budget += pass.deadline != never ? pass.deadline - s_.now : untold;

  const Seconds span = s_.now - round.opened;
  const bool is_long = span >= tuning::long_round || span * round.admitted >= round.budget;
  const bool is_settled = span >= tuning::short_round && round.in_time + round.missed > 0;
  if ((is_long && round.admitted >= std::min(tuning::few_requests, 2 * s_.limit)) ||
      (is_settled && round.admitted >= std::min(tuning::round_requests, 4 * s_.limit)))
    round.closed = s_.now;
}

void Gate::review_round() noexcept {
  const Round& round = s_.round;
  const Seconds waited = s_.now - round.closed;
  const double left = round.in_time + round.missed;
  const bool is_answering = round.in_time > round.admitted / 8;
  const bool is_overdue = waited * round.admitted >= round.budget;
  if (left < round.admitted * 7 / 8 && !is_overdue &&
      waited < patience(is_answering ? tuning::long_round : tuning::longest_silence))
    return;

  // Misses multiply the cost, so they count for little if the others had room to spare.
  const double judged = is_overdue && round.has_deadlines ? round.admitted : left;
  Outcome outcome{round.in_flight / round.admitted};
  if (is_answering) {
    const double share = round.in_time / judged;
    outcome.cost = std::max(round.cost / round.in_time, (1 - share) / 2) / share;
  }
  const bool many_missed = !is_answering || judged - round.in_time >= std::max(judged / 8, 3.0);
  const bool has_news = is_answering || is_overdue || round.missed > 0;
  begin_round(has_news ? next_limit(outcome, many_missed) : s_.limit);
}

// By Little's law, the time spent in a queue is in proportion to the number in flight.
double Gate::next_limit(const Outcome& outcome, bool many_missed) noexcept {
  const auto [crowd, cost] = outcome;
  const Outcome last = std::exchange(s_.last, outcome);
  if (cost == none || s_.now >= s_.next_trial) s_.own_cost = 0;
  // Slow requests get a short queue, which stops well before their deadline.
  const double own = s_.own_cost = std::min(s_.own_cost, 1.5 * cost);
  const double aim = std::max(1.0, own * (s_.round.has_deadlines ? 1.2 : 2));
  const double room = aim / cost;
  if (s_.limit == none && (!many_missed || room > 0.8)) return none;
  const double met = std::min(s_.limit, (1.25 * crowd) + (3 * std::sqrt(crowd)));
  if (room >= 1) {
    // While more in flight cost nothing more, the steps lengthen. Little room may be only luck.
    s_.step = cost < (own + aim) / 2 && own > 0 ? (2 * s_.step) + 0.05 : 0;
    return std::min(met * std::max({std::sqrt(room), room / 1.5, 1 + s_.step}), 4 * s_.limit);
  }

  // A lower limit that did not lower the cost shows that the time is the requests' own.
  const double change = crowd / last.in_flight;
  s_.step = last.cost == none ? 0.5 : 0;
  if (cost != none && (s_.limit <= 2 || (change <= 0.75 && cost > last.cost * std::cbrt(change)))) {
    s_.own_cost = s_.round.has_deadlines || last.cost == none ? std::min(cost, last.cost)
                                                              : std::max(cost, last.cost);
    s_.next_trial = s_.now + std::chrono::ceil<Duration>(std::max<Seconds>(
                                 tuning::between_trials, 4 * (s_.now - s_.round.opened)));
    return std::max(std::min(last.in_flight, 2 * crowd) + 1, 3.0);
  }
  // A small cut proves nothing, so it is judged together with the next.
  if (change > 0.75 && change <= 1 && cost < 1.1 * last.cost) s_.last = last;
  // Requests that give up at their deadline hide how long the queue is, so misses get a deep cut.
  const double cut = std::max(many_missed ? 1 / cost : room, room < 0.125 ? 0.25 : 0.5);
  return cut * (s_.limit < 1.5 * crowd ? s_.limit : crowd);
}

void Gate::begin_round(double limit) noexcept {
  if (s_.limit == none && limit != none) s_.sheds_until = s_.now + tuning::overload_linger;
  s_.limit = std::max(limit, 1.0);
  s_.round = {};
  ++round_;
}

}  // namespace hearth::detail::policy
