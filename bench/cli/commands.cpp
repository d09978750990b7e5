#include "cli/commands.hpp"

namespace bench {
namespace {

namespace text = hearth::detail::text;

constexpr unsigned most_handlers = 10'000'000;
constexpr std::size_t most_state = std::size_t{256} << 20U;

}  // namespace

CLI::Option* add_parsed(CLI::App& command, const std::string& flag, const std::string& type,
                        const std::string& help,
                        const std::function<void(const std::string&)>& read) {
  const auto read_all = [flag, read](const CLI::results_t& texts) {
    try {
      for (const std::string& given : texts) read(given);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError{flag, error.what()};
    }
    return true;
  };
  return command.add_option(flag, read_all, help)->type_name(type);
}

unsigned Between::operator()(std::string_view given) const {
  const std::optional<unsigned long> count = text::parse_count(text::trim(given));
  if (!count || *count < least || *count > most) {
    throw std::invalid_argument{
        fmt::format("{} is not a whole number from {} to {}", text::quote(given), least, most)};
  }
  return static_cast<unsigned>(*count);
}

Comparison::Point set_parameter(Parameters& parameters, std::string_view name,
                                std::string_view given) {
  const auto point = [&](double value, const std::string& shown) {
    return Comparison::Point{std::string{name}, value, fmt::format("{} {}", name, shown)};
  };
  if (name == "handlers" || name == "hogs") {
    const unsigned count = Between{name == "hogs" ? 0U : 1U, most_handlers}(given);
    (name == "hogs" ? parameters.hogs : parameters.handlers) = count;
    return point(count, std::to_string(count));
  }
  if (name == "load") {
    if (given.ends_with('%')) given.remove_suffix(1);
    const double load = parameters.load.emplace(Between{1, 10'000}(given));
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
  const double rate = parameters.rate.emplace(parse_rate(given));
  return point(rate, format_rate(rate) + "/s");
}

CLI::Option* add_parameter_flag(CLI::App& command, Parameters& parameters, const std::string& name,
                                const std::string& type, const std::string& help) {
  return add_parsed(
      command, "--" + name, type, help,
      [&parameters, name](const std::string& given) { set_parameter(parameters, name, given); });
}

void add_access_flag(CLI::App& command, Parameters& parameters) {
  static constexpr auto names = std::to_array<std::string_view>({"write", "read"});
  add_value(command, "--access", "write|read", "What requests do to a shard [write]",
            parameters.only_reads,
            [](std::string_view given) { return position_in(names, "access", given) == 1; });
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
  add_access_flag(command, parameters);
  add_value(command, "--seed", "N", "Seed of the random think times [1]", parameters.seed,
            Between{0, UINT32_MAX});
}

void add_machine_flags(CLI::App& command, hearth::Options& options) {
  add_value(command, "--workers", "N", "Workers [one for each hardware thread]", options.workers,
            Between{1, hearth::max_workers});
  add_value(command, "--topology", "FILE|DESCRIPTION",
            "An hwloc XML file or synthetic description [this machine]", options.topology,
            std::identity{});
}

void add_policy_flag(CLI::App& command, std::vector<Contender>& policies) {
  add_value(command, "--policy", "NAME[,FIELD=VALUE...]",
            "A policy: " + text::either(hearth::Policy::names()) + ". May be repeated", policies,
            [](std::string_view given) { return Contender::of(hearth::Policy::parse(given)); });
}

void add_peer_flag(CLI::App& command, Contender::Role role, std::vector<Contender>& chosen) {
  const auto add = [role, &chosen](const std::string& given) {
    const bool is_all = given == "all";
    for (const Contender& peer : is_all ? peers() : std::vector{Contender::named(given)}) {
      if ((!is_all || peer.suits(role)) &&
          std::ranges::count(chosen, peer.name, &Contender::name) == 0)
        chosen.push_back(peer);
    }
  };
  add_parsed(command, "--peer", "NAME|all,...", "Rivals, as `list` names them", add)
      ->take_all()
      ->delimiter(',');
}

void add_timing_flags(CLI::App& command, Timing& timing) {
  add_duration_flag(command, "--duration", "The time to measure, in each round or simulation",
                    timing.measured);
  add_duration_flag(command, "--warm-up", "Time before that", timing.warm_up, Duration::zero());
}

void add_duration_flag(CLI::App& command, const std::string& flag, const std::string& help,
                       Duration& into, Duration least) {
  const auto read = [&into, least](const std::string& given) {
    into = parse_duration(given);
    if (into < least) throw std::invalid_argument{"it must be at least " + format_duration(least)};
  };
  add_parsed(command, flag, "TIME", fmt::format("{} [{}]", help, format_duration(into)), read);
}

hearth::IoBackend parse_io(std::string_view given) {
  constexpr auto names = std::to_array<std::string_view>({"epoll", "uring"});
  const bool is_uring = position_in(names, "back end", given) == 1;
  return is_uring ? hearth::IoBackend::uring : hearth::IoBackend::epoll;
}

std::vector<Contender> named_policies() {
  std::vector<Contender> policies;
  for (const std::string_view name : hearth::Policy::names())
    policies.push_back(Contender::of(hearth::Policy::parse(name)));
  return policies;
}

}  // namespace bench
