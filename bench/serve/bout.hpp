// One comparison of servers: where they run, and the load that each gets.
#pragma once

#include <span>
#include <string_view>

#include "live/rounds.hpp"
#include "serve/server.hpp"

namespace bench::serve {

class Bout {
 public:
  // The layout is "split" or "shared", and sets the load's CPUs. `percent` offers that share of the
  // first server's full load. Throws std::invalid_argument if it does not fit this machine.
  Bout(std::string_view layout, Reading reading, Load load,
       std::optional<unsigned long> percent = std::nullopt);

  // Adds to `result` a whole round at a time.
  void hold(std::span<const Server> servers, const Interrupt& interrupt, const GoOn& go_on,
            Comparison& result);

 private:
  void check_fits() const;
  [[nodiscard]] Comparison heading() const;
  [[nodiscard]] double full_load_of(const Server& server, const Interrupt& interrupt) const;

  Layout layout_;
  Reading reading_;
  Load load_;
  std::optional<unsigned long> percent_;
};

}  // namespace bench::serve
