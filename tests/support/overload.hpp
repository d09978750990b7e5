// A service in virtual time behind the admission policy, and histories of load to put it through.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <ostream>
#include <random>
#include <utility>
#include <vector>

#include "policy/admission.hpp"

namespace hearth::test::overload {

using detail::policy::Verdict;

// Times are in seconds.
struct Shape {
  // Requests queue for workers before they ask, and for a back end afterwards.
  enum class Limit { workers, back_end, nothing };
  // In a mix, one request in five takes 16 times as long as the others.
  enum class Spread { fixed, exponential, mixed };

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    return out << shape.name;
  }

  [[nodiscard]] double capacity() const { return servers / time; }

  const char* name = "";
  Limit limit = Limit::back_end;
  unsigned servers = 16;
  double time = 0.01;
  Spread spread = Spread::fixed;
  double deadline = 0.1;
  double long_deadline = 0;  // of the long requests in a mix, or of the patient ones
  bool tells_deadline = true;
  bool aborts = false;  // at the deadline, so that the work done is wasted
  unsigned passes = 1;  // through the queue. Many of them are like sharing a processor
  double held = 0;      // the share of requests that need no server, and keep their ticket for 5 s
  double cached = 0;    // the share that need no server, and end at once
  double lost = 0;      // the share that never get an answer, and end at their deadline
  double patient = 0;   // the share that have the long deadline, whatever their length
};

struct Phase {
  double length = 0;
  double load = 0;      // of the shape's capacity
  double slowdown = 1;  // of each request
  bool is_stalled = false;
  unsigned retries = 0;                       // by a client that was refused or answered late
  unsigned clients = 0;                       // in a closed loop, besides the load
  std::array<double, 3> priorities{0, 1, 0};  // shares, from background to high
};

struct Tally {
  [[nodiscard]] double refused_share() const { return refused / offered; }

  double offered = 0;
  double refused = 0;
  double goodput = 0;  // the share of the servers' time that went into answers in time
  double slowest = 0;
};

class Model {
 public:
  Model(const Shape& shape, const std::vector<Phase>& phases, unsigned seed)
      : shape_{shape}, random_{seed} {
    for (const Phase& phase : phases) run(phase);
  }

  // Returns how the phase went.
  Tally run(const Phase& phase) {
    phase_ = phase;
    const double begin = now_;
    const double end = begin + phase.length;
    if (phase.is_stalled) stalled_until_ = end;
    for (unsigned i = 0; i < phase.clients; ++i) arrive(0, end);
    for (double at = begin; phase.load > 0;) {
      at += exponential(1 / (phase.load * shape_.capacity()));
      if (at >= end) break;
      run_until(at);
      arrive(phase.retries, 0);
    }
    run_until(end);
    return between(begin, end);
  }

  // How long the request at the front of the queue has been in the service.
  [[nodiscard]] double backlog() const {
    return queue_.empty() ? 0 : now_ - queue_.front()->arrived;
  }

  // What happened between those times, to the nearest tick.
  [[nodiscard]] Tally between(double from, double to, Priority priority = Priority::normal) const {
    const auto& ticks = ticks_.at(detail::policy::rank(priority));
    Tally all;
    for (std::size_t i = tick_of(from + (tick / 2));
         i < std::min(tick_of(to + (tick / 2)), ticks.size()); ++i) {
      all.offered += ticks[i].offered;
      all.refused += ticks[i].refused;
      all.goodput += ticks[i].goodput / (shape_.servers * (to - from));
      all.slowest = std::max(all.slowest, ticks[i].slowest);
    }
    return all;
  }

 private:
  struct Request {
    double arrived = 0;
    double work = 0;
    double budget = 0;
    Priority priority = Priority::normal;
    unsigned retries = 0;
    double repeats_until = 0;
    unsigned passes = 0;
    bool has_left = false;
    detail::policy::Pass pass{};
  };
  using Shared = std::shared_ptr<Request>;

  static constexpr double tick = 0.05;

  static std::size_t tick_of(double time) { return static_cast<std::size_t>(time / tick); }
  static detail::Duration span(double time) { return detail::Duration{std::llround(time * 1e9)}; }
  // A real clock does not begin at zero.
  static detail::Instant instant(double time) { return detail::Instant{span(86'400 + time)}; }

  // The standard distributions differ between libraries.
  double uniform() { return static_cast<double>(random_() >> 11U) * 0x1p-53; }
  double exponential(double mean) { return -mean * std::log(1 - uniform()); }

  Tally& tally(const Request& request) {
    auto& ticks = ticks_.at(detail::policy::rank(request.priority));
    if (ticks.size() <= tick_of(now_)) ticks.resize(tick_of(now_) + 1);
    return ticks.back();
  }

  void run_until(double time) {
    while (!events_.empty() && events_.begin()->first <= time) {
      const auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    now_ = time;
  }

  Request draw() {
    Request request{
        .arrived = now_, .work = shape_.time * phase_.slowdown, .budget = shape_.deadline};
    if (shape_.spread == Shape::Spread::exponential) request.work = exponential(request.work);
    if (shape_.spread == Shape::Spread::mixed) {
      const bool is_long = uniform() < 0.2;
      request.work *= is_long ? 4 : 0.25;
      if (is_long && shape_.long_deadline > 0) request.budget = shape_.long_deadline;
    }
    const auto [background, normal, high] = phase_.priorities;
    const double level = uniform() * (background + normal + high);
    if (level < background) request.priority = Priority::background;
    if (level > background + normal) request.priority = Priority::high;
    return request;
  }

  void arrive(unsigned retries, double repeats_until) {
    Request drawn = draw();
    drawn.retries = retries;
    drawn.repeats_until = repeats_until;
    const double kind = uniform();
    const bool is_held = kind < shape_.held;
    if (is_held) drawn.budget = 30;
    if (kind > 1 - shape_.patient) drawn.budget = shape_.long_deadline;
    if (shape_.limit != Shape::Limit::workers && !enter(drawn, 0)) return;
    const auto request = std::make_shared<Request>(drawn);
    const bool is_cached = kind < shape_.cached;
    if (is_held || is_cached || kind < shape_.lost) {
      const double stay = is_cached ? 1e-4 : drawn.budget + 1e-6;
      request->work = 0;
      events_.emplace(now_ + (is_held ? 5 : stay), [this, request] { leave(*request); });
      return;
    }
    if (shape_.aborts)
      events_.emplace(now_ + drawn.budget + 1e-6, [this, request] { leave(*request); });
    queue_.push_back(request);
    serve();
  }

  // The deadline is declared just before this, but the client counts from when it sent the request.
  bool enter(Request& request, double queued) {
    const detail::policy::Arrival arrival{
        instant(now_), span(queued),
        shape_.tells_deadline ? instant(now_ + request.budget) : detail::never, request.priority,
        shape_.limit == Shape::Limit::workers ? queue_.size() : 0};
    ++tally(request).offered;
    if (gate_.enter(arrival, request.pass) == Verdict::admitted) return true;
    ++tally(request).refused;
    follow_up(request, false);
    return false;
  }

  void leave(Request& request) {
    if (std::exchange(request.has_left, true)) return;
    gate_.leave(request.pass, instant(now_));
    const double took = now_ - request.arrived;
    tally(request).slowest = std::max(tally(request).slowest, took);
    if (took < request.budget) tally(request).goodput += request.work;
    follow_up(request, took < request.budget);
  }

  void follow_up(const Request& request, bool succeeded) {
    if (now_ >= request.repeats_until && (succeeded || request.retries == 0)) return;
    events_.emplace(now_ + (succeeded ? 0 : exponential(shape_.deadline)),
                    [this, retries = std::max(request.retries, 1U) - 1,
                     until = request.repeats_until] { arrive(retries, until); });
  }

  void serve() {
    while ((busy_ < shape_.servers || shape_.limit == Shape::Limit::nothing) && !queue_.empty()) {
      const Shared request = std::move(queue_.front());
      queue_.pop_front();
      const bool asks = shape_.limit == Shape::Limit::workers && request->passes == 0;
      if (request->has_left || (asks && !enter(*request, now_ - request->arrived))) continue;
      double end = std::max(now_, stalled_until_) + (request->work / shape_.passes);
      if (shape_.aborts) end = std::min(end, request->arrived + request->budget + 2e-6);
      ++busy_;
      events_.emplace(end, [this, request] {
        --busy_;
        if (++request->passes < shape_.passes) {
          queue_.push_back(request);
        } else {
          leave(*request);
        }
        serve();
      });
    }
  }

  Shape shape_;
  std::mt19937_64 random_;
  Phase phase_;
  std::multimap<double, std::function<void()>> events_;
  std::deque<Shared> queue_;
  std::array<std::vector<Tally>, 3> ticks_;
  double now_ = 0;
  double stalled_until_ = 0;
  unsigned busy_ = 0;
  detail::policy::Gate gate_;
};

// Services that can be overloaded.
inline std::vector<Shape> limited_shapes() {
  using enum Shape::Limit;
  using enum Shape::Spread;
  return {
      {.name = "quick_cpu", .limit = workers, .servers = 1, .time = 500e-6},
      {.name = "slow_cpu", .limit = workers, .servers = 1, .time = 2e-3},
      {.name = "mixed_cpu", .limit = workers, .servers = 4, .time = 4e-3, .spread = mixed},
      {.name = "cpu_in_passes", .limit = workers, .servers = 1, .time = 2e-3, .passes = 5},
      {.name = "shared_cpu", .servers = 1, .time = 2e-3, .passes = 8},
      {.name = "pool"},
      {.name = "aborting_pool", .aborts = true},
      {.name = "one_slot", .servers = 1, .time = 2e-3, .spread = exponential, .aborts = true},
      {.name = "rare", .servers = 4, .time = 0.1, .deadline = 0.5, .aborts = true},
      {.name = "varied", .servers = 32, .time = 0.05, .spread = exponential, .deadline = 0.5},
      {.name = "mix", .servers = 4, .time = 5e-3, .spread = mixed, .aborts = true},
      {.name = "two_deadlines", .servers = 8, .spread = mixed, .long_deadline = 1, .aborts = true},
      {.name = "some_patient", .servers = 8, .long_deadline = 2, .patient = 0.3},
      {.name = "long_polls", .servers = 8, .aborts = true, .held = 0.02},
      {.name = "some_cached", .servers = 8, .aborts = true, .cached = 0.1},
      {.name = "tight", .servers = 40, .time = 0.06, .aborts = true},
      {.name = "untold_cpu",
       .limit = workers,
       .servers = 1,
       .time = 2e-3,
       .deadline = 0.25,
       .tells_deadline = false},
      {.name = "untold_pool", .servers = 8, .deadline = 0.25, .tells_deadline = false},
      {.name = "untold_slow", .servers = 50, .time = 0.1, .deadline = 0.5, .tells_deadline = false},
      {.name = "busy", .servers = 50, .time = 1e-3, .deadline = 0.05, .aborts = true},
  };
}

// Services with no queue, however they may look.
inline std::vector<Shape> unlimited_shapes() {
  using enum Shape::Limit;
  using enum Shape::Spread;
  return {
      {.name = "quick", .limit = nothing, .servers = 5, .aborts = true},
      {.name = "at_six_tenths", .limit = nothing, .servers = 30, .time = 0.06, .aborts = true},
      {.name = "at_nine_tenths", .limit = nothing, .servers = 45, .time = 0.09, .aborts = true},
      {.name = "slow", .limit = nothing, .servers = 300, .time = 0.6, .deadline = 1},
      {.name = "slow_with_room", .limit = nothing, .servers = 150, .time = 0.3, .deadline = 1},
      {.name = "slow_and_tight", .limit = nothing, .servers = 110, .time = 0.22, .deadline = 0.25},
      {.name = "seconds", .limit = nothing, .servers = 200, .time = 2, .deadline = 5},
      {.name = "long_tail", .limit = nothing, .time = 0.04, .spread = exponential, .aborts = true},
      {.name = "some_lost", .limit = nothing, .servers = 5, .lost = 0.2},
      {.name = "half_lost", .limit = nothing, .servers = 5, .lost = 0.5},
      {.name = "many_polls", .limit = nothing, .servers = 5, .held = 0.3},
      {.name = "untold",
       .limit = nothing,
       .servers = 100,
       .time = 0.3,
       .spread = exponential,
       .tells_deadline = false},
      {.name = "untold_seconds",
       .limit = nothing,
       .servers = 300,
       .time = 3,
       .tells_deadline = false},
  };
}

// A few seconds of whatever may befall a service.
inline std::vector<Phase> random_history(unsigned seed) {
  std::mt19937 random{seed};
  const auto between = [&](double least, double most) {
    return least + ((most - least) * static_cast<double>(random()) * 0x1p-32);
  };
  std::vector<Phase> phases(1 + (random() % 4));
  for (Phase& phase : phases) {
    phase = {.length = between(0.1, 2), .load = between(0.3, 2)};
    switch (random() % 6) {
      case 0:
        phase.is_stalled = true;
        break;
      case 1:
        phase.load = between(2, 6);
        break;
      case 2:
        phase = {.length = between(0.1, 5)};
        break;
      case 3:
        phase.slowdown = between(1.5, 12);
        break;
      case 4:
        phase.retries = 3;
        break;
      default:
        phase.slowdown = between(0.2, 1);
    }
  }
  return phases;
}

}  // namespace hearth::test::overload
