// hearth-bench's subcommands.
#pragma once

#include <CLI/CLI.hpp>

namespace bench {

void add_demo_command(CLI::App& app);
void add_live_commands(CLI::App& app);  // run and compare
void add_serve_command(CLI::App& app);
void add_load_command(CLI::App& app);
void add_try_command(CLI::App& app);
void add_simulate_command(CLI::App& app);
void add_netperf_command(CLI::App& app);
void add_report_command(CLI::App& app);
void add_topology_command(CLI::App& app);

inline constexpr int interrupted_status = 130;

}  // namespace bench
