// Flags that several commands share.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <hearth/options.hpp>
#include <ranges>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/results.hpp"
#include "live/peer.hpp"
#include "text/text.hpp"

namespace bench {

// Adds a flag whose text `read` parses and stores. A complaint from it names the flag.
template <class Read>
CLI::Option* add_parsed(CLI::App& command, const std::string& flag, const std::string& type,
                        const std::string& help, const Read& read) {
  const auto read_all = [flag, read](const CLI::results_t& texts) {
    try {
      for (const std::string& text : texts) read(text);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError{flag, error.what()};
    }
    return true;
  };
  return command.add_option(flag, read_all, help)->type_name(type);
}

// Throws std::invalid_argument.
unsigned long parse_between(std::string_view given, unsigned long least, unsigned long most);

// Sets the parameter that a flag of this name sets, if there is one. Throws std::invalid_argument.
std::optional<Comparison::Point> set_parameter(Parameters& parameters, std::string_view name,
                                               std::string_view given);

CLI::Option* add_parameter_flag(CLI::App& command, Parameters& parameters, const std::string& name,
                                const std::string& type, const std::string& help);
std::size_t position_in(std::span<const std::string_view> names, std::string_view given);

void add_data_flags(CLI::App& command, DataUse& use);
void add_parameter_flags(CLI::App& command, Parameters& parameters);
void add_machine_flags(CLI::App& command, hearth::Options& options);
void add_policy_flag(CLI::App& command, std::vector<hearth::Policy>& policies);
CLI::Option* add_io_flag(CLI::App& command, const std::string& help,
                         const std::function<void(hearth::IoBackend)>& choose);
void add_peer_flag(CLI::App& command, Peer::Role role, std::vector<Peer>& chosen);
void add_timing_flags(CLI::App& command, Timing& timing);
void add_duration_flag(CLI::App& command, const std::string& flag, const std::string& help,
                       Duration& into, Duration least);

std::vector<hearth::Policy> named_policies();

template <class Choices>
std::string describe_each(const std::string& heading, const Choices& choices) {
  std::string text = heading + ":\n";
  for (const auto& choice : choices)
    text += fmt::format("  {:<22}{}\n", choice.name, choice.description);
  return text;
}

// Throws std::invalid_argument, with the choices.
template <class Choices>
const auto& find_named(const Choices& choices, const std::string& kind, std::string_view name) {
  namespace text = hearth::detail::text;
  std::vector<std::string_view> names;
  names.reserve(std::size(choices));
  for (const auto& choice : choices) names.push_back(choice.name);
  if (const auto found = text::find_name(name, names)) return choices[*found];
  throw std::invalid_argument{"unknown " + kind + " " + text::quote(name) + "; choose " +
                              text::either(names)};
}

}  // namespace bench
