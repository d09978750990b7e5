// The load generator: an epoll loop on each of its CPUs.
#pragma once

#include <netinet/in.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "common/results.hpp"
#include "common/shape.hpp"
#include "live/interrupt.hpp"
#include "serve/cpus.hpp"

namespace bench::serve {

// What the load generator knows of each protocol.
struct Protocol {
  std::string_view name;
  std::string_view description;

  // Of the answer with which the bytes begin, or zero if too few have come to tell.
  std::size_t (*answer_size)(std::string_view received);

  // With no request, each is a new message of serve/echo.hpp, and must come back unchanged.
  std::string_view request{};
  std::string_view expected{};  // in the first answer, which all the others must repeat
  bool may_refuse = false;      // with an answer that lacks it
};

// The first is `echo`.
std::span<const Protocol> protocols() noexcept;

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
