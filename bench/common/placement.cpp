#include "common/placement.hpp"

#include <array>

namespace bench {
namespace {

using namespace std::chrono_literals;
using Handlers = std::vector<Handler>;

constexpr Duration long_sleep = 1ms;

Handler warm_handler(const Shape& shape) {
  return {.state = shape.state, .think = shape.parameters.think.value_or(shape.run)};
}

Handlers warm(const Shape& shape) {
  Handlers handlers(shape.count(150), warm_handler(shape));
  return handlers;
}

Handlers visitors(const Shape& shape) {
  Handlers handlers(shape.count(100.0 * 6 / 7), warm_handler(shape));
  const Handler visitor{.compute = shape.run / 2, .think = 2 * long_sleep, .is_client = false};
  handlers.insert(handlers.end(), std::size_t{8} * shape.workers, visitor);
  return handlers;
}

Handlers hog(const Shape& shape) {
  Handlers handlers(shape.count(100), warm_handler(shape));
  const Handler hog{.compute = 1ms, .think = long_sleep, .is_client = false};
  handlers.insert(handlers.end(), shape.parameters.hogs.value_or((shape.workers + 1) / 2), hog);
  return handlers;
}

// Dealt round-robin, the heavy handlers land on every other worker, and quiet ones on the rest.
Handlers skew(const Shape& shape) {
  const Handler heavy{.state = shape.state,
                      .compute = 4 * shape.run,
                      .think = shape.parameters.think.value_or(shape.run / 2)};
  const Handler quiet{.think = 10 * long_sleep, .is_client = false};
  Handlers handlers;
  for (unsigned left = shape.count(100); left > 0;) {
    const bool is_heavy = handlers.size() % shape.workers % 2 == 0;
    handlers.push_back(is_heavy ? heavy : quiet);
    if (is_heavy) --left;
  }
  return handlers;
}

Handlers compute(const Shape& shape) {
  Handlers handlers(shape.count(150), {.compute = shape.run, .think = warm_handler(shape).think});
  return handlers;
}

Handlers erratic(const Shape& shape) {
  Handlers handlers = warm(shape);
  for (Handler& handler : handlers) handler.instead_of_walk = shape.run;
  return handlers;
}

constexpr std::array placements{
    PlacementWorkload{"warm", "handlers with cached state, 1.5 for each worker", warm},
    PlacementWorkload{"visitors", "warm handlers, and short fibers that sleep long", visitors},
    PlacementWorkload{"hog", "warm handlers, and fibers that compute for 1 ms at a time", hog},
    PlacementWorkload{"skew", "heavy handlers that round-robin placement puts together", skew},
    PlacementWorkload{"compute", "handlers with no state", compute},
    PlacementWorkload{"erratic", "handlers whose sleeps turn long, and whose state comes and goes",
                      erratic},
};

}  // namespace

Request Requests::next() noexcept {
  constexpr std::uint64_t requests_per_phase = 200;
  constexpr std::uint64_t sleeps_per_long_one = 50;
  Request request{handler_.state != 0, handler_.compute, random_.exponential(handler_.think)};
  if (handler_.instead_of_walk == Duration::zero()) return request;
  if (random_.one_in(requests_per_phase)) has_state_ = !has_state_;
  if (!has_state_) request = {false, handler_.instead_of_walk, request.think};
  if (random_.one_in(sleeps_per_long_one)) request.think += long_sleep;
  return request;
}

std::span<const PlacementWorkload> placement_workloads() noexcept { return placements; }

}  // namespace bench
