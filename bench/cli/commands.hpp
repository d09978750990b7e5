// hearth-bench's subcommands.
#pragma once

#include <CLI/CLI.hpp>

namespace bench {

void add_live_commands(CLI::App& app);  // run, compare and list

}  // namespace bench
