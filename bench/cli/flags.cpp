#include "cli/flags.hpp"

#include <fmt/format.h>

#include <cstdint>

namespace bench {
namespace {

namespace text = hearth::detail::text;

constexpr unsigned long most_handlers = 100'000;
constexpr std::size_t most_state = std::size_t{16} << 20U;

unsigned long parse_between(std::string_view given, unsigned long least, unsigned long most) {
  const std::optional<unsigned long> count = text::parse_count(text::trim(given));
  if (!count || *count < least || *count > most) {
    throw std::invalid_argument{
        fmt::format("{} is not a whole number from {} to {}", text::quote(given), least, most)};
  }
  return *count;
}

template <class Target>
CLI::Option* add_count(CLI::App& command, const std::string& flag, const std::string& help,
                       Target& into, unsigned long least, unsigned long most) {
  return add_parsed(command, flag, "N", help, [&into, least, most](const std::string& given) {
    into = static_cast<unsigned>(parse_between(given, least, most));
  });
}

}  // namespace

void add_parameter_flags(CLI::App& command, Parameters& parameters) {
  CLI::Option* handlers = add_count(command, "--handlers", "Handlers, clients or connections",
                                    parameters.handlers, 1, most_handlers);
  add_parsed(command, "--load", "PERCENT", "The same, as a percentage of the workers",
             [&](std::string_view given) {
               if (given.ends_with('%')) given.remove_suffix(1);
               parameters.load = static_cast<double>(parse_between(given, 1, 10'000));
             })
      ->excludes(handlers);
  add_count(command, "--hogs", "Hogs in `hog`, or batch fibers in `mixed`", parameters.hogs, 0,
            most_handlers);
  add_parsed(command, "--state", "SIZE", "State that a request walks [a quarter of L2]",
             [&](const std::string& given) {
               parameters.state = parse_size(given);
               if (parameters.state > most_state) {
                 throw std::invalid_argument{"it must be at most " + format_size(most_state)};
               }
             });
  add_parsed(command, "--think", "TIME", "Mean time between requests [about one run]",
             [&](const std::string& given) { parameters.think = parse_duration(given); });
  add_count(command, "--seed", "Seed of the random think times [1]", parameters.seed, 0,
            UINT32_MAX);
}

void add_machine_flags(CLI::App& command, hearth::Options& options) {
  add_count(command, "--workers", "Workers [one for each hardware thread]", options.workers, 1,
            hearth::max_workers);
  add_parsed(command, "--topology", "FILE|DESCRIPTION",
             "An hwloc XML file or synthetic description [this machine]",
             [&](const std::string& given) { options.topology = given; });
}

void add_policy_flag(CLI::App& command, std::vector<hearth::Policy>& policies) {
  add_parsed(command, "--policy", "NAME[,FIELD=VALUE...]",
             "A policy: " + text::either(hearth::Policy::names()) + ". May be repeated",
             [&](const std::string& given) { policies.push_back(hearth::Policy::parse(given)); })
      ->take_all();
}

void add_duration_flag(CLI::App& command, const std::string& flag, const std::string& help,
                       Duration& into, Duration least) {
  add_parsed(command, flag, "TIME", fmt::format("{} [{}]", help, format_duration(into)),
             [&into, least](const std::string& given) {
               into = parse_duration(given);
               if (into < least) {
                 throw std::invalid_argument{"it must be at least " + format_duration(least)};
               }
             });
}

std::vector<hearth::Policy> named_policies() {
  std::vector<hearth::Policy> policies;
  for (const std::string_view name : hearth::Policy::names()) {
    policies.push_back(hearth::Policy::parse(name));
  }
  return policies;
}

}  // namespace bench
