// One server of `hearth-bench serve`, which is started anew for each round.
#pragma once

#include <filesystem>
#include <hearth/options.hpp>
#include <string>

#include "common/results.hpp"
#include "serve/load.hpp"

namespace bench::serve {

struct Rival {
  std::string_view name;
  std::string_view program;  // beside hearth-bench, or empty for hearth-bench itself
  std::string_view description;
};

inline constexpr auto rivals = std::to_array<Rival>({
    {"bare-epoll", "", "an epoll loop on each CPU, with no tasks; always reads roomily"},
    {"threads", "", "a thread for each connection"},
    {"by-hand", "", "hearth, with a pinned fiber for each shard, or no new one in `per-request`"},
    {"go", "hearth-peer-go", "a goroutine for each connection"},
    {"tokio", "hearth-peer-tokio", "a Tokio task for each connection"},
    {"asio", "hearth-peer-native", "Boost.Asio, with a context on each CPU; always reads roomily"},
    {"bare-uring", "hearth-peer-native", "a deferred io_uring loop on each CPU; likewise"},
});

struct Contender {
  static Contender hearth(const hearth::Policy& policy, std::optional<hearth::IoBackend> io);
  static Contender other_build(const std::filesystem::path& hearth_bench);
  static Contender of(const Rival& rival);

  [[nodiscard]] Series no_rounds(const Interrupt& interrupt) const;

  // Throws Unsupported, with the reason, if it is not built, fails, or gives a wrong answer.
  [[nodiscard]] Figures run(Reading reading, const Cpus& cpus, const Load& load,
                            const Interrupt& interrupt) const;

  std::string label;
  std::string program;
  std::string name;
  std::vector<std::string> variables{};
  bool is_peer = true;  // and so reports no counters
  bool is_rival = false;
};

}  // namespace bench::serve
