// The placement workloads, as data that the live harness and the simulator both run.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "common/random.hpp"
#include "common/shape.hpp"

namespace bench {

// A fiber that serves a request, thinks for a random time, and serves the next.
struct Handler {
  std::size_t state = 0;  // bytes that a request walks and writes
  Duration compute{};     // further work that touches no memory
  Duration think{};       // the mean of an exponential distribution
  bool is_client = true;  // its requests count towards throughput and latency
  // If not zero, the handler is erratic: at random its sleeps turn long, and its walk gives way to
  // this much computing.
  Duration instead_of_walk{};
};

struct Request {
  bool walks;
  Duration compute;
  Duration think;  // afterwards
};

class Requests {
 public:
  Requests(const Handler& handler, std::uint64_t seed) noexcept
      : handler_{handler}, random_{seed} {}

  Request next() noexcept;

 private:
  Handler handler_;
  Random random_;
  bool has_state_ = true;
};

struct PlacementWorkload {
  std::string_view name;
  std::string_view description;
  std::vector<Handler> (*handlers)(const Shape&);  // in the order to spawn them
};

std::span<const PlacementWorkload> placement_workloads() noexcept;

}  // namespace bench
