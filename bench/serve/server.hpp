// One server of `hearth-bench serve`, which is started anew for each round.
#pragma once

#include <filesystem>
#include <hearth/options.hpp>
#include <string>

#include "live/peer.hpp"
#include "serve/echo.hpp"
#include "serve/load.hpp"

namespace bench::serve {

struct Server {
  static Server hearth(const hearth::Policy& policy, std::optional<hearth::IoBackend> io);
  static Server other_build(const std::filesystem::path& hearth_bench);
  static Server of(const Peer& peer);

  // Throws Unsupported, with the reason, if it is not built, fails, or gives a wrong answer.
  [[nodiscard]] Figures run(Reading reading, const Cpus& cpus, const Load& load,
                            const Interrupt& interrupt) const;

  std::string label;
  std::string program;
  std::string name;
  std::vector<std::string> variables{};
  bool is_peer = true;  // and so reports no counters
  std::optional<Peer> peer{};
};

}  // namespace bench::serve
