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
#include "live/workloads.hpp"
#include "sim/scene.hpp"

namespace {

void list_workloads() {
  const std::vector<bench::Workload> live = bench::live_workloads();
  for (const bench::sim::Workload& workload : bench::sim::workloads()) {
    const bool is_live = std::ranges::count(live, workload.name, &bench::Workload::name) != 0;
    fmt::print("  {:<19}{}{}\n", workload.name, workload.description,
               is_live ? "" : " (simulated only)");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Measures wakeup locality under hearth's scheduling policies.", "hearth-bench"};
  app.set_version_flag("--version", HEARTH_VERSION);
  app.footer("`hearth-bench WORKLOAD` is short for `hearth-bench run WORKLOAD`.");
  app.require_subcommand(0, 1);
  bench::add_live_commands(app);
  bench::add_simulate_command(app);
  bench::add_topology_command(app);
  app.add_subcommand("list", "Describe the workloads")->callback(list_workloads);

  std::vector<std::string> words{argv + 1, argv + argc};
  if (words.empty()) words.emplace_back("--help");
  const auto is_named = [&](const CLI::App* command) { return command->check_name(words.front()); };
  if (!words.front().starts_with('-') && app.get_subcommands(is_named).empty()) {
    words.insert(words.begin(), "run");
  }
  std::ranges::reverse(words);  // as CLI11 takes them
  try {
    app.parse(words);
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
