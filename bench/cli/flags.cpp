#include "cli/flags.hpp"

#include <fmt/format.h>

#include <cstdint>

namespace bench {
namespace {

namespace text = hearth::detail::text;

constexpr unsigned long most_handlers = 10'000'000;
constexpr std::size_t most_state = std::size_t{256} << 20U;

template <class Target>
CLI::Option* add_count(CLI::App& command, const std::string& flag, const std::string& help,
                       Target& into, unsigned long least, unsigned long most) {
  return add_parsed(command, flag, "N", help, [&into, least, most](const std::string& given) {
    into = static_cast<unsigned>(parse_between(given, least, most));
  });
}

}  // namespace

unsigned long parse_between(std::string_view given, unsigned long least, unsigned long most) {
  const std::optional<unsigned long> count = text::parse_count(text::trim(given));
  if (!count || *count < least || *count > most) {
    throw std::invalid_argument{
        fmt::format("{} is not a whole number from {} to {}", text::quote(given), least, most)};
  }
  return *count;
}

std::optional<Comparison::Point> set_parameter(Parameters& parameters, std::string_view name,
                                               std::string_view given) {
  const auto point = [&](double value, const std::string& shown) {
    return Comparison::Point{std::string{name}, value, fmt::format("{} {}", name, shown)};
  };
  if (name == "handlers" || name == "hogs") {
    const auto count =
        static_cast<unsigned>(parse_between(given, name == "hogs" ? 0 : 1, most_handlers));
    (name == "hogs" ? parameters.hogs : parameters.handlers) = count;
    return point(count, std::to_string(count));
  }
  if (name == "load") {
    if (given.ends_with('%')) given.remove_suffix(1);
    const double load = parameters.load.emplace(parse_between(given, 1, 10'000));
    return point(load, fmt::format("{:.0f}%", load));
  }
  if (name == "state") {
    const std::size_t bytes = parameters.state.emplace(parse_size(given));
    if (bytes > most_state)
      throw std::invalid_argument{"it must be at most " + format_size(most_state)};
    return point(static_cast<double>(bytes), format_size(bytes));
  }
  if (name == "think") {
    const Duration think = parameters.think.emplace(parse_duration(given));
    return point(nanos(think), format_duration(think));
  }
  if (name != "rate") return std::nullopt;
  const double rate = parameters.rate.emplace(parse_rate(given));
  return point(rate, format_rate(rate) + "/s");
}

CLI::Option* add_parameter_flag(CLI::App& command, Parameters& parameters, const std::string& name,
                                const std::string& type, const std::string& help) {
  return add_parsed(
      command, "--" + name, type, help,
      [&parameters, name](const std::string& given) { set_parameter(parameters, name, given); });
}

std::size_t position_in(std::span<const std::string_view> names, std::string_view given) {
  if (const auto found = text::find_name(given, names)) return *found;
  throw std::invalid_argument{text::quote(given) + " is unknown; choose " + text::either(names)};
}

void add_data_flags(CLI::App& command, DataUse& use) {
  add_parsed(command, "--keys", "uniform|zipf|hot",
             "How requests fall on shards; `hot` gives one 80% [uniform]",
             [&use](const std::string& given) {
               use.keys = static_cast<Keys>(position_in(key_names, given));
             });
  add_parsed(
      command, "--access", "write|read", "What they do to a shard [write]",
      [&use](const std::string& given) { use.only_reads = position_in(access_names, given) == 1; });
}

void add_parameter_flags(CLI::App& command, Parameters& parameters) {
  const auto add = [&](const char* name, const char* type, const char* help) {
    return add_parameter_flag(command, parameters, name, type, help);
  };
  CLI::Option* handlers = add("handlers", "N", "Handlers, clients, pairs, groups or tasks");
  add("load", "PERCENT", "The same, as a percentage of the workers")->excludes(handlers);
  add("hogs", "N", "Hogs in `hog`, or batch fibers in `mixed`");
  add("state", "SIZE", "State that a request walks [a quarter of L2]");
  add("think", "TIME", "Mean time between requests [about one run]");
  add_data_flags(command, parameters.use);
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

CLI::Option* add_io_flag(CLI::App& command, const std::string& help,
                         const std::function<void(hearth::IoBackend)>& choose) {
  const auto read = [choose](const std::string& given) {
    choose(given == "uring" ? hearth::IoBackend::uring : hearth::IoBackend::epoll);
  };
  return add_parsed(command, "--io", "NAME", help, read)
      ->transform(CLI::IsMember({"epoll", "uring"}, CLI::ignore_case));
}

void add_peer_flag(CLI::App& command, Peer::Role role, std::vector<Peer>& chosen) {
  const auto add = [role, &chosen](const std::string& given) {
    const bool is_all = given == "all";
    for (const Peer& peer : is_all ? peers() : std::span{&find_named(peers(), "peer", given), 1}) {
      if ((!is_all || peer.suits(role)) && std::ranges::count(chosen, peer.name, &Peer::name) == 0)
        chosen.push_back(peer);
    }
  };
  add_parsed(command, "--peer", "NAME|all,...", "Rivals, as `list` names them", add)
      ->take_all()
      ->delimiter(',');
}

void add_timing_flags(CLI::App& command, Timing& timing) {
  add_duration_flag(command, "--duration", "Measured time in a round", timing.measured,
                    std::chrono::milliseconds{1});
  add_duration_flag(command, "--warm-up", "Time before that", timing.warm_up, Duration::zero());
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
