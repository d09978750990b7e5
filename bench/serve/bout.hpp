// One comparison of servers: where they run, and the load that each gets.
#pragma once

#include <span>
#include <string_view>

#include "live/comparison.hpp"
#include "serve/contender.hpp"

namespace bench::serve {

inline constexpr unsigned long most_connections = 25'000;  // a client has about 28,000 ports

class Bout {
 public:
  // The layout is "split" or "shared", and sets the load's CPUs. `percent` offers that share of the
  // first server's full load. Throws std::invalid_argument if it does not fit this machine.
  Bout(std::string_view layout, Reading reading, Load load,
       std::optional<unsigned long> percent = std::nullopt);

  // Adds to `result` a whole round at a time.
  void hold(std::span<const Contender> contenders, const Interrupt& interrupt, const GoOn& go_on,
            Comparison& result);

 private:
  void check_fits() const;
  [[nodiscard]] Comparison heading() const;
  [[nodiscard]] double full_load_of(const Contender& server, const Interrupt& interrupt) const;

  Layout layout_;
  Reading reading_;
  Load load_;
  std::optional<unsigned long> percent_;
};

}  // namespace bench::serve
