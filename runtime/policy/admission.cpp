#include "policy/admission.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hearth::detail::policy {

using namespace std::chrono_literals;
using namespace tuning::admission;
using tuning::clear_ratio, tuning::outlier_factor;

namespace {

double leeway(Priority priority) noexcept {
  return std::array{1 + margin, 1.0, 1 - margin}[rank(priority)];
}

}  // namespace

Verdict Gate::enter(const Arrival& arrival, Pass& pass) noexcept {
  advance(arrival.now);
  if (arrival.deadline <= s_.now) return Verdict::too_late;
  const bool is_busy = waits_too_long(arrival);
  const bool is_full = in_flight() >= s_.limit * leeway(arrival.priority);
  // Tickets that never end could fill the limit, so now and then a request goes to find out.
  const Seconds gap = s_.now - s_.admitted_at;
  if (is_busy || (is_full && gap < std::clamp<Seconds>(s_.inside, straggler_wait, linger))) {
    s_.sheds_until = s_.now + linger;
    return is_busy ? Verdict::workers_busy : Verdict::too_many;
  }

  s_.admitted_at = s_.now;
  ++s_.in_flight[period_ % 2];
  pass = {s_.now, arrival.deadline, arrival.queued, s_.in_flight[0] + s_.in_flight[1], period_};
  if (s_.round.closed == never) follow(pass);
  watch_arrivals(pass, gap);
  return Verdict::admitted;
}

void Gate::leave(const Pass& pass, Instant now) noexcept {
  const bool has_deadline = pass.deadline != never;
  const Seconds budget = has_deadline ? pass.deadline - pass.admitted_at : default_budget;
  const Seconds meant = has_deadline ? budget / 2 : default_aim;
  const Seconds inside = std::clamp(now, pass.admitted_at + 1ns, pass.deadline) - pass.admitted_at;
  const Seconds latency = inside + pass.queued;
  const bool has_missed = has_deadline && latency >= budget;
  if (!has_missed) s_.misses.answered_at = std::max(s_.misses.answered_at, pass.admitted_at);
  if (pass.round == round_ && has_missed) {
    ++s_.round.missed;
    s_.round.budget_missed += budget;
    s_.round.has_overrun |= now - pass.deadline > margin * budget;
  } else if (pass.round == round_) {
    ++s_.round.in_time;
    s_.round.latency_in_time += latency;
    s_.round.cost += latency / meant;
  }
  advance(now);
  if (period_ - pass.period >= 2) return;

  --s_.in_flight[pass.period % 2];
  ++s_.surge.left;
  const bool is_first = s_.inside == 0s;
  if (is_first) s_.surge.usual = inside;
  s_.inside += (inside - s_.inside) / (is_first ? 1 : few);
  watch_latency(pass, latency / budget, budget / meant);
  // Tickets that later ones have long overtaken are in no queue, so they stop counting. While they
  // go on leaving they may be in one, and those that overtake them may have no need of it.
  if (pass.period != period_) s_.aged_at = now;
  if (now - s_.aged_at < ordinary_time(straggler_wait)) return;
  s_.aged_at = now;
  s_.in_flight[++period_ % 2] = 0;
}

// A time by which ordinary requests have ended, however slow the service is.
Seconds Gate::ordinary_time(Seconds at_least) const noexcept {
  return std::max(at_least, outlier_factor * s_.inside);
}

bool Gate::waits_too_long(const Arrival& arrival) noexcept {
  const Seconds queued = arrival.queued / leeway(arrival.priority);
  if (arrival.deadline != never) {
    const Seconds budget = arrival.deadline - s_.now;
    const Seconds spare = budget - (clear_ratio * s_.inside);
    return queued > std::max(spare / 2, budget / few);
  }
  if (s_.now < s_.sheds_until) return queued > std::max<Seconds>(default_aim, s_.inside);
  // The waits in a burst rise until it has gone, so only the queue's length shows that it drains.
  // A wait through a stall shows nothing, since the queue had no chance to drain.
  const Seconds longest = ordinary_time(default_budget / 2);
  const Seconds watched = std::min<Seconds>(queued, s_.now - s_.resumed_at);
  if (watched < longest / 2) s_.calm_queue = arrival.queue_length;
  return watched > longest && static_cast<double>(arrival.queue_length) >
                                  (1 + margin) * static_cast<double>(s_.calm_queue);
}

void Gate::advance(Instant now) noexcept {
  // Callers read the clock before they take the lock, so it may seem to go back a little.
  const Seconds silence = now - s_.now;
  if (silence < -linger || silence > ordinary_time(shelf_life)) {
    s_ = {};
    period_ += 2;
    ++round_;
  }
  if (silence > ordinary_time(straggler_wait)) s_.resumed_at = now;
  s_.now = now;
  if (now >= s_.sheds_until) s_.limit = none;
  if (s_.round.closed != never) review_round();
}

// A round takes as long as its requests do, and the queue would fill meanwhile. So two earlier
// signs set the first limit. One is that arrivals have leapt, and go on, and mostly do not leave.
// It needs no slow request to end, which hardly any does while they all share a processor.
void Gate::watch_arrivals(const Pass& pass, Seconds gap) noexcept {
  const bool is_told = pass.deadline != never;
  const Seconds grace =
      is_told ? Seconds{pass.deadline - s_.now} / 2 / clear_ratio : 2 * default_aim;
  s_.rate = (s_.rate * (1 - std::min(gap.count(), 1.0))) + 1;
  Surge& surge = s_.surge;
  const Seconds age = s_.now - surge.began;
  const double explained = std::max(surge.left, s_.rate * age.count());
  const bool has_ebbed = gap > grace / 2 || surge.admitted + 2 < clear_ratio * explained;
  if (has_ebbed || s_.limit != none || (!is_told && s_.last.cost == none)) {
    surge = {.began = s_.now, .usual = s_.inside};
    return;
  }
  surge.grace += grace;
  surge.peak = std::max(surge.peak, in_flight());
  const Seconds due = surge.grace / ++surge.admitted;
  const bool was_quick = surge.usual > 0s && surge.usual < clear_ratio * due;
  const bool goes_on = age > std::max(due, 2 * surge.usual) && in_flight() >= surge.peak;
  if (was_quick && goes_on && surge.admitted > 2 * (explained + few)) {
    s_.last = {in_flight(), none};
    begin_round(std::max(in_flight() / outlier_factor, surge.left));
  }
}

// The other is that latency and the number in flight rise together. When a back end merely turns
// slow, that number has stopped rising by the time that the first slow request ends.
void Gate::watch_latency(const Pass& pass, double share, double cost_of_budget) noexcept {
  // With no deadline the budget is a guess, and the slower requests may simply be over it.
  const auto level = [&] { return pass.deadline != never ? s_.used.weighted() : s_.used.mean; };
  const double calm = std::max(s_.calm_used, margin);
  const bool is_first = s_.used.mean == 0;
  const bool was_calm = is_first || level() <= calm;
  s_.used.add(share, is_first ? 1 : few);
  const double used = level();
  const bool has_risen = used > (clear_ratio * calm) + (1 / few);
  const double excess = s_.limit == none ? in_flight() - ((1 + margin) * s_.calm_in_flight) : 0;
  if (was_calm || (has_risen && excess <= 0)) {
    s_.calm_used = was_calm && !is_first ? std::min(used, calm) : used;
    s_.calm_in_flight = in_flight();
  } else if (has_risen && excess > 2 * std::sqrt(in_flight())) {
    s_.last = {in_flight(), none};
    begin_round(std::max(pass.in_flight / (used * cost_of_budget), in_flight() / few));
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
  const Seconds untold = s_.inside > 0s ? ordinary_time(default_budget) : Seconds{none};
  const Seconds budget = pass.deadline != never ? pass.deadline - s_.now : untold;
  round.budget += budget;
  round.log_budget += std::log(budget.count());

  const Seconds span = s_.now - round.opened;
  const bool is_long = span >= straggler_wait || span * round.admitted >= round.budget;
  const bool is_settled = span >= margin * default_aim && round.in_time + round.missed > 0;
  if ((is_long && round.admitted >= std::min(few, 2 * s_.limit)) ||
      (is_settled && round.admitted >= outlier_factor * std::min(few, s_.limit)))
    round.closed = s_.now;
}

// A round that has news does not wait long for stragglers, or the news would be out of date.
void Gate::review_round() noexcept {
  const Round& round = s_.round;
  const Seconds waited = s_.now - round.closed;
  const double left = round.in_time + round.missed;
  const bool is_answering = round.in_time > round.admitted / few;
  const bool is_overdue = waited * round.admitted >= round.budget;
  // By the geometric mean, or a few long deadlines would hide for ever that the rest have passed.
  const bool is_mostly_overdue =
      is_overdue || waited.count() >= std::exp(round.log_budget / round.admitted);
  const bool has_news = is_answering || is_mostly_overdue || round.missed > 0;
  const Seconds patience =
      is_mostly_overdue ? straggler_wait : ordinary_time(has_news ? straggler_wait : shelf_life);
  if (round.admitted - left > round.admitted / few && !is_overdue && waited < patience) return;
  if (!has_news) return begin_round(s_.limit);

  // Misses multiply the cost, so they count for little if the others had room to spare.
  const double judged = is_overdue && round.has_deadlines ? round.admitted : left;
  const bool many_missed = !is_answering || judged - round.in_time >= judged / few;
  const double weight = judged / round.in_time / round.in_time;
  double cost = is_answering ? round.cost * weight : none;
  // Long deadlines could hold a limit at a queue in which most miss, so then the short ones judge.
  if (s_.limit != none && is_answering && 2 * cost > 1 && 2 * round.missed > judged) {
    const Seconds meant = round.budget_missed / round.missed / 2;
    cost = std::max(cost, round.latency_in_time / meant * weight);
  }
  begin_round(judge_misses(cost, many_missed));
}

// A miss does not show how long its request would have taken, so when most miss, a lower limit may
// leave as many and still have shortened a queue. Only those that go on with one in flight are the
// requests' own. The others then judge the limit alone. With no others, refusals lose nothing.
double Gate::judge_misses(double cost, bool many_missed) noexcept {
  const Round& round = s_.round;
  Misses& misses = s_.misses;
  const bool has_failed = many_missed && cost > 1;
  if (has_failed) misses.since = std::min(misses.since, s_.now);
  const bool were_own = misses.hold > 0s;
  const bool is_due = s_.now >= misses.next_trial;
  const double enough_answers = were_own ? 1 - (1 / few) : margin;
  if (round.admitted >= few && round.in_time > enough_answers * round.admitted) {
    misses = {};
  } else if (is_due && s_.limit < 2) {
    // An answer within the round may be the end of a stall, and a backlog outlasts its limit.
    const bool is_telling = round.in_time == 0 && round.in_flight / round.admitted < few / 2;
    const bool others_succeed = round.missed > 0 && misses.answered_at > misses.since;
    if (others_succeed && (were_own || is_telling)) return excuse_misses();
    misses.hold = 0s;
  } else if (were_own) {
    if (is_due && has_failed) return 1;
    const double limit =
        round.in_time > 0 ? next_limit(round.cost / round.in_time, false) : s_.limit;
    return is_due || limit == none ? limit : std::min(limit, misses.ceiling);
  }
  return next_limit(cost, many_missed);
}

// Each trial refuses nearly all, but a queue that takes over from the misses shows only at the
// next. So trials grow apart for as long as they agree, until they take a small part of the time.
// Requests that work on past their deadlines could pile up, so for them the limit rises in steps.
double Gate::excuse_misses() noexcept {
  Misses& misses = s_.misses;
  const Seconds trial = s_.now - s_.round.opened;
  const bool is_stepping = misses.hold > 0s && misses.ceiling != none;
  misses.ceiling = is_stepping ? outlier_factor * misses.ceiling : 2 * few;
  if (!s_.round.has_overrun) misses.ceiling = none;
  misses.hold = std::min((2 * misses.hold) + trial, std::max<Seconds>(shelf_life, 2 * few * trial));
  misses.next_trial = s_.now + std::chrono::ceil<Duration>(misses.hold);
  misses.since = s_.now;
  return misses.ceiling;
}

// The most that chance makes of that many in flight, whose deviation is its square root.
double Gate::Outcome::peak() const noexcept {
  return ((1 + margin) * in_flight) + (deviations * std::sqrt(in_flight));
}

bool Gate::Outcome::is_no_quicker(const Outcome& before) const noexcept {
  const double change = in_flight / before.in_flight;
  return change <= 1 - margin && cost > before.cost * std::pow(change, telling_share);
}

// By Little's law, the time spent in a queue is in proportion to the number in flight.
double Gate::next_limit(double cost, bool many_missed) noexcept {
  const double crowd = s_.round.in_flight / s_.round.admitted;
  const bool is_told = s_.round.has_deadlines;
  Outcome last = std::exchange(s_.last, {crowd, cost});
  const bool holds = s_.now < s_.next_trial || (is_told && s_.step > 0 && s_.limit != none);
  // A full round that cost far less refutes the finding. With no deadlines it is only a maximum.
  const bool is_refuted =
      is_told && s_.round.admitted >= outlier_factor * few && s_.own > clear_ratio * cost;
  s_.own = holds && !is_refuted ? std::min(s_.own, clear_ratio * cost) : 0;
  // Requests may take a little more than their own time, or twice it if no deadline is near.
  const double aim = std::max(1.0, s_.own * (is_told ? 1 + (1 / few) : 2));
  const double room = aim / cost;
  if (s_.limit == none && (!many_missed || room >= 1)) {
    s_.unlimited = s_.last;
    return none;
  }
  // While more in flight cost nothing more, the steps lengthen. Little room may be only luck.
  s_.step = s_.own > 0 && cost < (s_.own + aim) / 2 ? (2 * s_.step) + (1 / few / 2) : 0;

  // A lower limit that did not lower the cost shows that the time is the requests' own. Rounds that
  // missed have no cost to compare, so the one before the limit serves too, but only once.
  const bool was_needless = is_told && !many_missed && s_.last.is_no_quicker(s_.unlimited);
  if (was_needless) last = std::exchange(s_.unlimited, {});
  if (was_needless ||
      (room < 1 && cost != none && (s_.limit <= 2 || s_.last.is_no_quicker(last)))) {
    s_.own = is_told || last.cost == none ? std::min(cost, last.cost) : std::max(cost, last.cost);
    const Seconds hold = std::max<Seconds>(shelf_life, outlier_factor * (s_.now - s_.round.opened));
    s_.next_trial = s_.now + std::chrono::ceil<Duration>(hold);
    return was_needless ? last.peak() : std::max(std::min(last.in_flight, 2 * crowd), 2.0) + 1;
  }
  if (room >= 1) {
    const double growth = std::max({std::sqrt(room), room / clear_ratio, 1 + s_.step});
    // Slow requests go on filling a new limit after the round has closed.
    const double most_met = std::max(s_.last.peak(), (1 + margin) * in_flight());
    return std::min(growth * std::min(s_.limit, most_met), outlier_factor * s_.limit);
  }
  return lower_limit(last, room, many_missed);
}

double Gate::lower_limit(const Outcome& last, double room, bool many_missed) noexcept {
  const double crowd = s_.last.in_flight;
  const double cost = s_.last.cost;
  // A small cut proves nothing, so it is judged together with the next.
  const bool was_small = crowd > (1 - margin) * last.in_flight && crowd <= last.in_flight;
  if (was_small && cost < (1 + (1 / few)) * last.cost) s_.last = last;
  // Requests that give up at their deadline hide how long the queue is, so misses get a deep cut.
  const double deepest = 1.0 / (room < 1 / few ? outlier_factor : 2);
  const double cut = std::max(many_missed ? 1 / cost : room, deepest);
  return cut * (s_.limit < clear_ratio * crowd ? s_.limit : crowd);
}

void Gate::begin_round(double limit) noexcept {
  if (s_.limit == none && limit != none) s_.sheds_until = s_.now + linger;
  s_.limit = std::max(limit, 1.0);
  s_.round = {};
  ++round_;
}

}  // namespace hearth::detail::policy
