// A server in virtual time behind the admission policy: workers, and then a back end.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <ostream>
#include <random>
#include <vector>

#include "policy/admission.hpp"

namespace hearth::test::overload {

using detail::policy::Verdict;

// Times are in seconds.
struct Shape {
  enum class Limit { workers, back_end };
  // One request in five is slow in the last two. In the last, the rest need no back end.
  enum class Spread { fixed, exponential, mostly_quick, mostly_cached };

  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    return out << shape.servers << (shape.limit == Limit::workers ? "_workers_" : "_backends_")
               << std::lround(shape.time * 1e6) << "us_spread" << static_cast<int>(shape.spread)
               << (shape.tells_deadline ? "_told" : "_untold");
  }

  [[nodiscard]] double capacity() const { return servers / time; }

  Limit limit;
  unsigned servers;
  double time;
  Spread spread = Spread::fixed;
  double deadline = 0.1;
  bool tells_deadline = true;  // and then gives up at it
};

struct Phase {
  double length;
  double load;                                // of the shape's capacity
  double slowdown = 1;                        // of each request
  std::array<double, 3> priorities{0, 1, 0};  // shares, from background to high
};

struct Tally {
  double offered = 0;
  double refused = 0;
  double good = 0;
  double slowest = 0;
};

class Model {
 public:
  Model(const Shape& shape, const std::vector<Phase>& phases, unsigned seed)
      : shape_{shape}, random_{seed} {
    double begin = 0;
    for (const Phase& phase : phases) {
      std::exponential_distribution<double> gap{phase.load * shape.capacity()};
      std::discrete_distribution<int> level{phase.priorities.begin(), phase.priorities.end()};
      for (double at = begin; (at += gap(random_)) < begin + phase.length;)
        requests_.push_back({at, draw() * phase.slowdown, Priority(level(random_) - 1)});
      begin += phase.length;
    }
    for (Request& request : requests_) {
      run_until(request.arrived);
      arrive(request);
    }
    run_until(HUGE_VAL);
  }

  // Of the requests that arrived between those times.
  [[nodiscard]] Tally between(double from, double to, Priority priority = Priority::normal) const {
    Tally tally;
    for (const Request& each : requests_) {
      if (each.arrived < from || each.arrived >= to || each.priority != priority) continue;
      ++tally.offered;
      tally.refused += each.is_admitted ? 0 : 1;
      tally.good += each.is_served && each.took < shape_.deadline ? 1 : 0;
      tally.slowest = std::max(tally.slowest, each.took);
    }
    return tally;
  }

 private:
  struct Request {
    double arrived;
    double work;
    Priority priority;
    bool is_admitted = false;
    double took = 0;
    detail::policy::Pass pass{};
    bool is_served = false;
    bool has_left = false;
  };

  static detail::Duration span(double time) { return detail::Duration{std::llround(time * 1e9)}; }
  static detail::Instant instant(double time) { return detail::Instant{span(time)}; }

  double draw() {
    if (shape_.spread == Shape::Spread::fixed) return shape_.time;
    if (shape_.spread == Shape::Spread::exponential)
      return std::exponential_distribution<double>{1 / shape_.time}(random_);
    const double quick = shape_.spread == Shape::Spread::mostly_quick ? 0.05 : 0;
    return shape_.time * (std::bernoulli_distribution{0.2}(random_) ? 5 - (4 * quick) : quick);
  }

  void run_until(double time) {
    while (!events_.empty() && events_.begin()->first <= time) {
      const auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    now_ = time;
  }

  bool enter(Request& request, double queued) {
    const detail::Instant deadline =
        shape_.tells_deadline ? instant(request.arrived + shape_.deadline) : detail::never;
    const std::size_t waiting = shape_.limit == Shape::Limit::workers ? queue_.size() : 0;
    request.is_admitted =
        gate_.enter({instant(now_), span(queued), deadline, request.priority, waiting},
                    request.pass) == Verdict::admitted;
    return request.is_admitted;
  }

  void leave(Request& request) {
    request.has_left = true;
    request.took = now_ - request.arrived;
    gate_.leave(request.pass, instant(now_));
  }

  void arrive(Request& request) {
    if (shape_.limit == Shape::Limit::back_end) {
      if (!enter(request, 0)) return;
      if (request.work == 0) {
        request.is_served = true;
        return leave(request);
      }
      if (shape_.tells_deadline) {
        events_.emplace(now_ + shape_.deadline, [this, &request] {
          if (!request.is_served) leave(request);
        });
      }
    }
    queue_.push_back(&request);
    serve();
  }

  void serve() {
    while (busy_ < shape_.servers && !queue_.empty()) {
      Request& request = *queue_.front();
      queue_.pop_front();
      const double queued = queue_.empty() ? 0 : now_ - queue_.front()->arrived;
      if (request.has_left || (!request.is_admitted && !enter(request, queued))) continue;
      request.is_served = true;
      ++busy_;
      events_.emplace(now_ + request.work, [this, &request] {
        --busy_;
        leave(request);
        serve();
      });
    }
  }

  Shape shape_;
  std::mt19937_64 random_;
  std::vector<Request> requests_;
  std::multimap<double, std::function<void()>> events_;
  std::deque<Request*> queue_;
  double now_ = 0;
  unsigned busy_ = 0;
  detail::policy::Gate gate_{detail::Instant{}};
};

}  // namespace hearth::test::overload
