#include "live/contender.hpp"

#include <fmt/format.h>

#include "common/names.hpp"
#include "live/child.hpp"

namespace bench {

std::vector<Contender> peers() {
  using enum Contender::Role;
  constexpr const char* native = "hearth-peer-native";
  constexpr const char* with_boost =
      "it is installed with a hearth that was configured where Boost.Fiber and Google Benchmark "
      "could be found";
  return {
      {threads_peer, jobs, "", "a thread for each task, placed by the kernel"},
      {"boost-fiber", jobs, native, "Boost.Fiber, round-robin on pinned threads", with_boost},
      {"boost-fiber-stealing", jobs, native, "Boost.Fiber, work-stealing and spinning", with_boost},
      {"by-hand", both, "",
       "hearth, with a pinned fiber for each shard, or no new one in `per-request`", "", true},
      {"threads", server, "", "a thread for each connection"},
      {"bare-epoll", server, "", "an epoll loop on each CPU, with no tasks; always reads roomily"},
      {"asio", server, native, "Boost.Asio, with a context on each CPU; likewise", with_boost},
      {"go", server, "hearth-peer-go", "a goroutine for each connection; likewise",
       "run (cd '{sources}/go' && go build -o '{program}' .)"},
      {"tokio", server, "hearth-peer-tokio", "a Tokio task for each connection; likewise",
       "run cargo install --no-track --path '{sources}/tokio' --root '{prefix}'"},
  };
}

Contender Contender::of(const hearth::Policy& policy) {
  const std::string name = policy.to_string();
  return {
      .name = name, .is_hearth = true, .policy = policy, .variables = {"HEARTH_POLICY=" + name}};
}

Contender Contender::named(std::string_view peer) { return find_named(peers(), "peer", peer); }

std::filesystem::path Contender::path() const {
  return beside_self(program.empty() ? this_program : program);
}

std::string Contender::built() const {
  if (exists(path())) return path();
  throw Unsupported{"it is not built; " +
                    fmt::format(fmt::runtime(advice),
                                fmt::arg("sources", beside_self(HEARTH_BIN_TO_PEERS).string()),
                                fmt::arg("program", path().string()),
                                fmt::arg("prefix", beside_self("..").string()))};
}

std::string Contender::version(const Interrupt& interrupt) const try {
  if (program.empty() || is_hearth) return {};
  Child child{{path(), "--version"}};
  const bool has_ended = interrupt.wait(Clock::now() + std::chrono::minutes{1}, child.socket());
  return has_ended && child.wait() == 0 ? child.first_words() : "";
} catch (const Unsupported&) {
  return {};  // its first round will say why
}

}  // namespace bench
