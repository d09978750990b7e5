// hearth-bench's subcommands, and the flags that several of them share.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "common/names.hpp"
#include "common/results.hpp"
#include "live/contender.hpp"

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

// A `State` adds its flags when it is made, and has execute() called once they are read.
template <class State>
void add_command(CLI::App& app, const std::string& name, const std::string& help, auto... more) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.callback([state = std::make_shared<State>(command, more...)] { state->execute(); });
}

// Adds a flag whose text `read` parses and stores. Its std::invalid_argument gets the flag's name.
CLI::Option* add_parsed(CLI::App& command, const std::string& flag, const std::string& type,
                        const std::string& help,
                        const std::function<void(const std::string&)>& read);

// The same, for one that stores what `parse` returns. It may be repeated if `into` is a vector.
CLI::Option* add_value(CLI::App& command, const std::string& flag, const std::string& type,
                       const std::string& help, auto& into, auto parse) {
  if constexpr (requires { into.emplace_back(); }) {
    const auto append = [&into, parse](const std::string& given) { into.push_back(parse(given)); };
    return add_parsed(command, flag, type, help, append)->take_all();
  } else {
    return add_parsed(command, flag, type, help,
                      [&into, parse](const std::string& given) { into = parse(given); });
  }
}

// Parses a whole number within these bounds. Throws std::invalid_argument.
struct Between {
  unsigned operator()(std::string_view given) const;

  unsigned least;
  unsigned most;
};

// Sets the parameter that a flag of this name sets. Throws std::invalid_argument.
Comparison::Point set_parameter(Parameters& parameters, std::string_view name,
                                std::string_view given);

CLI::Option* add_parameter_flag(CLI::App& command, Parameters& parameters, const std::string& name,
                                const std::string& type, const std::string& help);
void add_access_flag(CLI::App& command, Parameters& parameters);
void add_parameter_flags(CLI::App& command, Parameters& parameters);
void add_machine_flags(CLI::App& command, hearth::Options& options);
void add_policy_flag(CLI::App& command, std::vector<Contender>& policies);
void add_peer_flag(CLI::App& command, Contender::Role role, std::vector<Contender>& chosen);
void add_timing_flags(CLI::App& command, Timing& timing);
void add_duration_flag(CLI::App& command, const std::string& flag, const std::string& help,
                       Duration& into, Duration least = std::chrono::milliseconds{1});

hearth::IoBackend parse_io(std::string_view given);
std::vector<Contender> named_policies();

std::string describe_each(const std::string& heading, const auto& choices) {
  std::string text = heading + ":\n";
  for (const auto& choice : choices)
    text += fmt::format("  {:<22}{}\n", choice.name, choice.description);
  return text;
}

}  // namespace bench
