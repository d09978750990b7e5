// hearth-bench: measures what placement is worth on this machine.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "common/workloads.hpp"
#include "live/child.hpp"
#include "live/contender.hpp"
#include "peers/native/peers.hpp"
#include "policy/rules.hpp"
#include "serve/servers.hpp"
#include "try/supervisor.hpp"

namespace {

void list_workloads() {
  fmt::print("Workloads\n");
  for (const bench::Workload& workload : bench::workloads()) {
    fmt::print("  {:<22}{}{}\n", workload.name, workload.description,
               workload.runs == bench::Workload::Runs::both ? "" : " (simulated only)");
  }
  fmt::print("\nPeers\n");
  for (const bench::Contender& peer : bench::peers()) {
    constexpr std::array commands{"compare", "serve", "compare and serve"};
    fmt::print("  {:<22}in {}: {}{}\n", peer.name, commands[static_cast<std::size_t>(peer.role)],
               peer.description, exists(peer.path()) ? "" : " (not built)");
  }
  fmt::print("\nSwitches, as in --policy default,NAME=off\n");
  bench::print_paragraph("  ",
                         fmt::format("{}", fmt::join(hearth::detail::policy::switch_names(), " ")));
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words{argv + 1, argv + argc};
  // hearth-bench starts itself in these three roles, which are not for people.
  if (words.size() == 2 && words[0] == bench::threads_peer)
    return bench::run_as_peer(words[1], bench::run_on_threads);
  if (words.size() == 3 && words[0] == bench::serve::server_command)
    bench::serve::serve_as(words[1], bench::serve::parse_reading(words[2]));
  if (words.size() > 2 && words[0] == bench::supervisor_command)
    bench::supervise(bench::parse_duration(words[1]), {words.begin() + 2, words.end()});

  CLI::App app{"Measures what hearth gains, on your own server or on its workloads.",
               "hearth-bench"};
  app.set_version_flag("--version", "hearth-bench " HEARTH_VERSION);
  app.footer(
      "With no arguments, runs `demo`.\n"
      "`hearth-bench WORKLOAD` is short for `hearth-bench run WORKLOAD`.\n"
      "The manual: " +
      bench::manual_page("benchmarks.md").string());
  app.require_subcommand(0, 1);
  bench::add_demo_command(app);
  bench::add_try_command(app);
  bench::add_live_commands(app);
  bench::add_serve_command(app);
  bench::add_load_command(app);
  bench::add_simulate_command(app);
  bench::add_netperf_command(app);
  bench::add_report_command(app);
  bench::add_topology_command(app);
  app.add_subcommand("list", "Describe the workloads and the peers")->callback(list_workloads);

  const auto is_named = [&](const CLI::App* command) { return command->check_name(words.front()); };
  if (words.empty()) words.emplace_back("demo");
  if (!words.front().starts_with('-') && app.get_subcommands(is_named).empty()) {
    words.insert(words.begin(), "run");
  }
  std::ranges::reverse(words);  // as CLI11 takes them
  try {
    app.parse(words);
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::string_view message = error.what();
  if (constexpr std::string_view prefix = "hearth: "; message.starts_with(prefix)) {
    message.remove_prefix(prefix.size());
  }
  std::cerr << "hearth-bench: " << message << '\n';
  return 1;
}
