// The load generator: an epoll loop on each of its CPUs.
#pragma once

#include <netinet/in.h>

#include <functional>

#include "common/figures.hpp"
#include "common/shape.hpp"
#include "live/interrupt.hpp"
#include "serve/cpus.hpp"
#include "serve/protocols.hpp"

namespace bench::serve {

inline constexpr unsigned most_connections = 25'000;  // a client has about 28,000 ports

struct Load {
  unsigned connections = 1;
  std::optional<double> rate{};  // of an open loop, whose arrivals are random
  Timing timing{};
  Cpus cpus = own_cpus();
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
