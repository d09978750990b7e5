// One comparison of servers, each of which is started anew for each round.
#pragma once

#include "common/data.hpp"
#include "live/match.hpp"
#include "serve/echo.hpp"
#include "serve/load.hpp"

namespace bench::serve {

struct Traffic {
  std::string_view name;
  std::string_view description;
  std::optional<DataPlan::Request> work{};  // that the server does before each answer
  unsigned connections = 0;                 // unless others are given; zero for a range
  std::size_t l2s_of_state = 0;             // among all the sessions, likewise
};

inline constexpr auto traffics = std::to_array<Traffic>({
    {"echo", "one request at a time on each connection, of 16 to 512 bytes"},
    {"sessions", "`echo`, and a walk of the connection's own state; 4 share the size of an L2",
     DataPlan::Request::session, 4, 1},
    {"crowd", "the same, but 64 share four times that", DataPlan::Request::session, 64, 4},
    {"uneven", "`echo` on 200, and 5 us of computing, or 10 ms for one request in 300",
     DataPlan::Request::uneven, 200},
    {"shards", "`echo`, and a walk of one of 3 shards a worker, under its lock",
     DataPlan::Request::shards},
});

struct Bout {
  // Throws std::invalid_argument if it does not fit this machine.
  void check() const;

  [[nodiscard]] Match among(const std::vector<Contender>& servers,
                            const Interrupt& interrupt) const;

  Load load;
  Traffic traffic = traffics.front();
  Layout layout{};  // which sets the load's CPUs
  Reading reading = Reading::roomy;
  std::optional<DataPlan> data{};     // for the traffic's work
  std::optional<unsigned> percent{};  // of the first server's full load, which sets the rate
};

}  // namespace bench::serve
