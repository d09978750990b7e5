// hearth-bench's subcommands.
#pragma once

#include <CLI/CLI.hpp>

namespace bench {

void add_live_commands(CLI::App& app);  // run and compare
void add_simulate_command(CLI::App& app);
void add_topology_command(CLI::App& app);

}  // namespace bench
