// The load generator: an epoll loop on each of its CPUs.
#pragma once

#include <functional>
#include <string_view>

#include "common/figures.hpp"
#include "common/job.hpp"
#include "live/interrupt.hpp"
#include "serve/connection.hpp"
#include "serve/cpus.hpp"
#include "serve/echo.hpp"
#include "serve/protocols.hpp"

namespace bench::serve {

inline constexpr unsigned long most_connections = 25'000;  // a client has about 28,000 ports

struct Traffic {
  std::string_view name;
  std::string_view description;
  std::optional<DataPlan::Request> work{};  // that the server does before each answer
  unsigned connections = 0;                 // unless others are given; zero for a range
  std::size_t l2s_of_state = 0;             // among all the sessions, likewise
  BodySizes bodies{16, 512};
  unsigned depth = 1;       // requests that a connection may have unanswered
  bool reconnects = false;  // after each answer
  bool bursts = false;      // only the first answers of a burst of new connections are measured
};

inline constexpr auto traffics = std::to_array<Traffic>({
    {"echo", "one request at a time on each connection, of 16 to 512 bytes"},
    {.name = "pipelined", .description = "16 of those at a time", .depth = 16},
    {.name = "large",
     .description = "bodies of 768 KiB to 1 MiB",
     .bodies = {longest_body / 4 * 3, longest_body}},
    {.name = "reconnect", .description = "a new connection for each request", .reconnects = true},
    {.name = "burst",
     .description = "as many new connections arrive at once beside the busy ones",
     .bursts = true},
    {"sessions", "`echo`, and a walk of the connection's own state; 4 share the size of an L2",
     DataPlan::Request::session, 4, 1},
    {"crowd", "the same, but 64 share four times that", DataPlan::Request::session, 64, 4},
    {"uneven", "`echo` on 200, and 5 us of computing, or 10 ms for one request in 300",
     DataPlan::Request::uneven, 200},
    {"per-request", "`echo`, and a new fiber waits for a back end and walks the session's state",
     DataPlan::Request::per_request},
    {"shards", "`echo`, and a walk of one of 3 shards a worker, under its lock",
     DataPlan::Request::shards},
    {"fan-out", "`echo`, and a fiber for each of 3 shards", DataPlan::Request::fan_out},
});

struct Load {
  Traffic traffic;
  unsigned connections = 1;
  std::optional<double> rate{};  // of an open loop, whose arrivals are random
  Timing timing{};
  Cpus cpus = own_cpus();
  std::optional<DataPlan> data{};  // for the traffic's work
  Protocol protocol = protocols().front();
  // Later answers do not count, and a request that has found no connection in ten times as long is
  // given up.
  Duration deadline = std::chrono::hours{1};
  bool is_cold = false;  // connections are only opened before the warm-up
  std::uint64_t seed = 1;
};

// Every connection is answered once before the warm-up. In an open loop a request goes to any
// connection that is free, and its latency runs from when it was due. `mark` is called as the
// measured time begins, and as it ends. Fills in the throughput and the latencies. Throws
// Unsupported if the server misbehaves.
Figures apply(const Load& load, const sockaddr_in& server, const Interrupt& interrupt,
              const std::function<void()>& mark);

}  // namespace bench::serve
