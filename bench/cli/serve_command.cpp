// hearth-bench serve: servers in processes of their own, under load from this one.
#include <fmt/format.h>
#include <sys/resource.h>

#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "live/comparison.hpp"
#include "live/stage.hpp"
#include "serve/contender.hpp"
#include "serve/servers.hpp"

namespace bench {
namespace {

using serve::Contender;

constexpr unsigned long most_connections = 25'000;  // one client address has about 28,000 ports
constexpr std::size_t most_in_flight = std::size_t{1} << 30U;
constexpr std::size_t usual_state = std::size_t{64} << 10U;
constexpr std::chrono::microseconds usual_wait{20};
constexpr auto cpu_layouts = std::to_array<std::string_view>({"split", "shared"});

// A fixed rate, a share of the first server's full load, or neither for a closed loop.
struct Offer {
  std::optional<double> rate{};
  std::optional<unsigned long> percent{};
};

struct ServeCommand {
  std::vector<serve::Traffic> traffics;
  std::vector<unsigned> connections;
  std::vector<std::size_t> layouts;
  std::vector<std::size_t> readings;
  std::vector<Offer> offers;
  std::vector<hearth::Policy> policies;
  std::vector<std::optional<hearth::IoBackend>> backends;
  std::vector<Contender> others;
  Parameters data;  // of the traffic that has some
  unsigned rounds = 7;
  Timing timing{std::chrono::milliseconds{40}, std::chrono::milliseconds{150}};
  Destination destination;
};

// One comparison.
struct Bout {
  std::string_view layout;
  serve::Reading reading;
  serve::Cpus server_cpus;
  serve::Load load;
  Offer offer;
};

template <class T>
std::vector<T> or_else(const std::vector<T>& given, const std::vector<T>& usual) {
  return given.empty() ? usual : given;
}

void check_fits(const Bout& bout) {
  const serve::Load& load = bout.load;
  const unsigned sockets = load.connections * (load.traffic.bursts ? 2 : 1);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (sockets > most_connections || sockets + 100 > limit.rlim_cur) {
    throw std::invalid_argument{
        fmt::format("{} connections are too many: the most is {}, and `ulimit -Hn` is {}", sockets,
                    most_connections, limit.rlim_max)};
  }
  if (load.connections * load.traffic.bodies.most > most_in_flight) {
    throw std::invalid_argument{fmt::format("`{}` takes at most {} connections", load.traffic.name,
                                            most_in_flight / load.traffic.bodies.most)};
  }
  if (load.data &&
      load.data->state * std::max<std::size_t>(load.connections, DataPlan::shards_per_worker *
                                                                     bout.server_cpus.size()) >
          most_in_flight) {
    throw std::invalid_argument{"--state times the connections or the shards may be at most " +
                                format_size(most_in_flight)};
  }
  if (load.traffic.bursts && (bout.offer.rate || bout.offer.percent)) {
    throw std::invalid_argument{"`burst` is a closed loop, and takes no --rate"};
  }
  if (load.cpus.empty()) {
    throw std::invalid_argument{"--cpus split needs two CPUs; choose --cpus shared"};
  }
}

std::optional<DataPlan> plan_for(const serve::Traffic& traffic, const Parameters& parameters) {
  const auto* found = std::ranges::find(data_workloads, traffic.name, &DataWorkload::name);
  if (found == data_workloads.end()) return std::nullopt;
  return found->plan({.parameters = parameters,
                      .state = parameters.state.value_or(usual_state),
                      .run = usual_wait});
}

std::vector<Bout> plan_bouts(const ServeCommand& command) {
  const serve::Cpus all = serve::own_cpus();
  const auto middle = all.begin() + ((std::ssize(all) + 1) / 2);
  const auto usual_layouts =
      all.size() > 1 ? std::vector<std::size_t>{0, 1} : std::vector<std::size_t>{1};
  std::vector<Bout> bouts;
  for (const serve::Traffic& traffic : or_else(command.traffics, {serve::traffics.front()})) {
    for (const std::size_t layout : or_else(command.layouts, usual_layouts)) {
      const bool is_split = cpu_layouts[layout] == "split";
      const serve::Cpus servers{all.begin(), is_split ? middle : all.end()};
      const serve::Cpus clients{is_split ? middle : all.begin(), all.end()};
      for (const std::size_t reading : or_else(command.readings, {0})) {
        for (const unsigned count : or_else(command.connections, {1, 8, 64, 1000})) {
          for (const Offer& offer : or_else(command.offers, {Offer{}})) {
            check_fits(bouts.emplace_back(Bout{cpu_layouts[layout],
                                               static_cast<serve::Reading>(reading),
                                               servers,
                                               {traffic, count, offer.rate, command.timing, clients,
                                                plan_for(traffic, command.data)},
                                               offer}));
          }
        }
      }
    }
  }
  return bouts;
}

std::vector<Contender> contenders_of(const ServeCommand& command) {
  std::vector<Contender> all;
  for (const hearth::Policy& policy : or_else(command.policies, {hearth::Policy{}})) {
    for (const auto io : or_else(command.backends, {std::nullopt})) {
      all.push_back(Contender::hearth(policy, io));
    }
  }
  const bool is_alone = all.size() == 1;
  all.insert(all.end(), command.others.begin(), command.others.end());
  const bool has_data = std::ranges::any_of(command.traffics, [&](const serve::Traffic& traffic) {
    return plan_for(traffic, command.data).has_value();
  });
  for (const serve::Rival& rival : serve::rivals) {
    if (is_alone && command.others.empty() && rival.program.empty() &&
        (rival.name == "by-hand") == has_data)
      all.push_back(Contender::of(rival));
  }
  return all;
}

Comparison heading_of(const Bout& bout) {
  const serve::Load& load = bout.load;
  Comparison comparison;
  comparison.workload = fmt::format(
      "serve {}, {}, {} reads",
      std::string{load.traffic.name} +
          (load.data ? " of " + format_size(load.data->state) + load.data->use.suffix() : ""),
      bout.layout, serve::reading_names[static_cast<unsigned>(bout.reading)]);
  const std::string count = fmt::format("connections {}", load.connections);
  comparison.point = {"connections", static_cast<double>(load.connections), count};
  if (load.rate) {
    comparison.workload += ", " + count;
    const std::string share = bout.offer.percent ? fmt::format(" ({}%)", *bout.offer.percent) : "";
    comparison.point = {"rate", *load.rate,
                        fmt::format("rate {}/s{}", format_rate(*load.rate), share)};
  }
  comparison.runtime = fmt::format("the server on CPUs {}, its client on {}",
                                   fmt::join(bout.server_cpus, ","), fmt::join(load.cpus, ","));
  comparison.shape.workers = static_cast<unsigned>(bout.server_cpus.size());
  if (load.data) comparison.shape.state = load.data->state;
  comparison.shape.parameters.handlers = load.connections;
  comparison.shape.parameters.rate = load.rate;
  return comparison;
}

double full_load_of(const Contender& server, const Bout& bout, const Interrupt& interrupt) {
  std::vector<double> rates(5);
  for (double& rate : rates) {
    rate = server.run(bout.reading, bout.server_cpus, bout.load, interrupt).throughput;
  }
  return median(rates);
}

void hold_bout(Bout bout, const std::vector<Contender>& contenders, unsigned rounds,
               const std::string& place, Recorder& recorder) {
  if (const auto percent = bout.offer.percent) {
    const double full = full_load_of(contenders.front(), bout, recorder.interrupt);
    bout.load.rate = std::max(1.0, full * static_cast<double>(*percent) / 100);
  }
  std::vector<Series> all;
  all.reserve(contenders.size());
  for (const Contender& contender : contenders) all.push_back({contender.label, contender.is_peer});
  const auto run = [&](std::size_t which) {
    const Contender& contender = contenders[which];
    try {
      return contender.run(bout.reading, bout.server_cpus, bout.load, recorder.interrupt);
    } catch (const Unsupported& reason) {
      if (contender.is_peer) throw;
      throw std::runtime_error{
          fmt::format("hearth's server ({}): {}", contender.label, reason.what())};
    }
  };
  recorder.measure(place, heading_of(bout), [&](Comparison& result, const auto& progress) {
    for (unsigned round = 0; round < rounds; ++round, ++bout.load.seed) {
      progress(round);
      play_round(round, all, run, result);
    }
  });
}

void execute_serve(const ServeCommand& command) {
  Recorder recorder{command.destination, command.timing, command.rounds};
  const std::vector<Bout> bouts = plan_bouts(command);
  const std::vector<Contender> contenders = contenders_of(command);
  recorder.run(
      [&] {
        for (std::size_t i = 0; i < bouts.size(); ++i) {
          hold_bout(bouts[i], contenders, command.rounds,
                    fmt::format("[{}/{}] ", i + 1, bouts.size()), recorder);
        }
      },
      [](const Results& /*results*/) { print_legend(); });
}

Offer parse_offer(std::string_view given) {
  if (!given.ends_with('%')) return {.rate = parse_rate(given)};
  try {
    return {.percent = parse_between(given.substr(0, given.size() - 1), 1, 1000)};
  } catch (const std::invalid_argument&) {
    throw std::invalid_argument{hearth::detail::text::quote(given) +
                                " is not a whole percentage from 1% to 1000%"};
  }
}

template <class Choices>
std::string describe_each(const std::string& heading, const Choices& choices) {
  std::string text = heading + ":\n";
  for (const auto& choice : choices)
    text += fmt::format("  {:<12}{}\n", choice.name, choice.description);
  return text;
}

// The other side of serve/protocol.hpp, which is no command for people.
void add_server_command(CLI::App& app) {
  const auto words = std::make_shared<std::pair<std::string, std::string>>();
  CLI::App& command = *app.add_subcommand(std::string{serve::server_command})->group("");
  command.add_option("name", words->first)->required();
  command.add_option("reading", words->second)->required();
  command.callback([words] {
    const auto reading =
        static_cast<serve::Reading>(position_in(serve::reading_names, words->second));
    if (words->first == "threads") serve::serve_on_threads(reading);
    if (words->first == "bare-epoll") serve::serve_on_bare_epoll();
    serve::serve_on_hearth(reading);
  });
}

}  // namespace

void add_serve_command(CLI::App& app) {
  const auto state = std::make_shared<ServeCommand>();
  ServeCommand& s = *state;
  CLI::App& command =
      *app.add_subcommand("serve", "Compare servers that a client in another process loads");
  command.footer("Flags that take a list run every combination.\n\n" +
                 describe_each("Traffic", serve::traffics) + "\n" +
                 describe_each("Peers", serve::rivals));
  const auto add_list = [&](const char* flag, const char* type, const char* help, auto read) {
    return add_parsed(command, flag, type, help, read)->take_all()->delimiter(',');
  };
  add_list("traffic", "NAME", "What the client sends, from the list below [echo]",
           [&s](const std::string& given) {
             s.traffics.push_back(find_named(serve::traffics, "traffic", given));
           })
      ->expected(0, -1)
      ->allow_extra_args();
  add_list("--connections", "N,...", "Connections [1,8,64,1000]", [&s](const std::string& given) {
    s.connections.push_back(static_cast<unsigned>(parse_between(given, 1, most_connections)));
  });
  add_list(
      "--cpus", "split|shared,...", "Half of the CPUs each, or all for both [split,shared]",
      [&s](const std::string& given) { s.layouts.push_back(position_in(cpu_layouts, given)); });
  add_list(
      "--reads", "roomy|buffered|exact,...",
      "The handler reads all that has come, through a BufferedReader, or with read_exact [roomy]",
      [&s](const std::string& given) {
        s.readings.push_back(position_in(serve::reading_names, given));
      });
  add_list("--rate", "RATE|PERCENT%,...",
           "An open loop: requests a second, or a share of the first server's full load",
           [&s](const std::string& given) { s.offers.push_back(parse_offer(given)); });
  add_parameter_flag(command, s.data, "state", "SIZE", "Of a session or a shard [64KiB]");
  add_parameter_flag(command, s.data, "think", "TIME",
                     "The back end's mean time in `per-request` [20us]");
  add_data_flags(command, s.data.use);
  add_policy_flag(command, s.policies);
  add_io_flag(command, "hearth's I/O back ends",
              [&s](hearth::IoBackend io) { s.backends.emplace_back(io); })
      ->take_all()
      ->delimiter(',');
  add_list("--peer", "NAME|all,...", "Other servers, from the list below [bare-epoll,threads]",
           [&s](const std::string& given) {
             for (const serve::Rival& rival :
                  given == "all" ? std::span<const serve::Rival>{serve::rivals}
                                 : std::span{&find_named(serve::rivals, "peer", given), 1}) {
               if (std::ranges::count(s.others, rival.name, &Contender::label) == 0)
                 s.others.push_back(Contender::of(rival));
             }
           });
  add_parsed(command, "--against", "PROGRAM", "Another build's hearth-bench, as a peer",
             [&s](const std::string& given) { s.others.push_back(Contender::other_build(given)); })
      ->take_all()
      ->check(CLI::ExistingFile);
  add_round_flags(command, s.rounds, s.timing);
  s.destination.add_flags(command);
  command.callback([state] { execute_serve(*state); });
  add_server_command(app);
}

}  // namespace bench
