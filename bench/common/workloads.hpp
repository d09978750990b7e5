// The workloads, each as the job that it comes to on a given machine, live or simulated.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "common/data.hpp"
#include "common/shape.hpp"

namespace bench {

inline constexpr Duration long_sleep = std::chrono::milliseconds{1};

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

  Request next() noexcept {
    constexpr std::uint64_t requests_per_phase = 200;
    constexpr std::uint64_t sleeps_per_long_one = 50;
    Request request{handler_.state != 0, handler_.compute, random_.exponential(handler_.think)};
    if (handler_.instead_of_walk == Duration::zero()) return request;
    if (random_.one_in(requests_per_phase)) has_state_ = !has_state_;
    if (!has_state_) request = {false, handler_.instead_of_walk, request.think};
    if (random_.one_in(sleeps_per_long_one)) request.think += long_sleep;
    return request;
  }

 private:
  Handler handler_;
  Random random_;
  bool has_state_ = true;
};

// One run of a workload, as data that hearth, the peers and the simulator all carry out. One that
// has neither handlers nor data needs a program of its name, in live/programs.hpp or in
// sim/workloads.cpp, which says what it makes of the rest.
struct Job {
  // The workload's name, and what sets this run apart from the usual.
  [[nodiscard]] std::string title() const {
    return std::string{name} + (data ? data->suffix() : "");
  }

  std::string_view name;
  Shape shape;
  unsigned count = 0;  // of clients, pairs or tasks
  unsigned hogs = 0;
  std::size_t state = 0;
  Duration work{};
  std::vector<Handler> handlers{};  // in the order to spawn them
  std::optional<DataPlan> data{};   // which no peer runs
};

struct Workload {
  enum class Runs : std::uint8_t { simulated, both };

  [[nodiscard]] Job job(const Shape& shape) const;

  std::string_view name;
  std::string_view description;
  Runs runs;
  double load;                          // its usual count, as a percentage of the workers
  void (*outline)(Job& job) = nullptr;  // fills in the rest
  bool takes_rate = false;
};

// All of them run in the simulator, and some live too.
std::span<const Workload> workloads();

}  // namespace bench
