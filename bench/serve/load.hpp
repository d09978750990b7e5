// The client of `hearth-bench serve`: an epoll loop on each of its CPUs.
#pragma once

#include <functional>
#include <string_view>

#include "common/figures.hpp"
#include "common/job.hpp"
#include "live/interrupt.hpp"
#include "serve/connection.hpp"
#include "serve/cpus.hpp"
#include "serve/protocol.hpp"

namespace bench::serve {

struct Traffic {
  std::string_view name;
  std::string_view description;
  BodySizes bodies{16, 512};
  unsigned depth = 1;       // requests that a connection may have unanswered
  bool reconnects = false;  // after each answer
  bool bursts = false;      // only the first answers of a burst of new connections are measured
};

inline constexpr auto traffics = std::to_array<Traffic>({
    {"echo", "one request at a time on each connection, of 16 to 512 bytes"},
    {.name = "pipelined", .description = "16 of those at a time", .depth = 16},
    {"large", "bodies of 768 KiB to 1 MiB", {longest_body / 4 * 3, longest_body}},
    {.name = "reconnect", .description = "a new connection for each request", .reconnects = true},
    {.name = "burst",
     .description = "as many new connections arrive at once beside the busy ones",
     .bursts = true},
    {"per-request", "`echo`, and a new fiber waits for a back end and walks the session's state"},
    {"shards", "`echo`, and a walk of one of 3 shards a worker, under its lock"},
    {"fan-out", "`echo`, and a fiber for each of 3 shards"},
});

struct Load {
  Traffic traffic;
  unsigned connections = 1;
  std::optional<double> rate;  // of an open loop, whose arrivals are random
  Timing timing{};
  Cpus cpus;
  std::optional<DataPlan> data{};  // what the server does before each answer
  std::uint64_t seed = 1;
};

// Every connection is answered once before the warm-up. `mark` is called as the measured time
// begins, and as it ends. Fills in the throughput and the latencies. Throws Unsupported if the
// server misbehaves.
Figures apply(const Load& load, const sockaddr_in& server, const Interrupt& interrupt,
              const std::function<void()>& mark);

}  // namespace bench::serve
