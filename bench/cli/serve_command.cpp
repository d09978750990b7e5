// hearth-bench serve: servers in processes of their own, under load from this one.
#include <fmt/format.h>

#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "serve/bout.hpp"
#include "serve/servers.hpp"

namespace bench {
namespace {

using serve::Bout;
using serve::Contender;
using serve::most_connections;

constexpr std::size_t usual_state = std::size_t{64} << 10U;
constexpr std::chrono::microseconds usual_wait{20};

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

template <class T>
std::vector<T> or_else(const std::vector<T>& given, const std::vector<T>& usual) {
  return given.empty() ? usual : given;
}

std::optional<DataPlan> plan_for(const serve::Traffic& traffic, const Parameters& parameters) {
  const auto* found = std::ranges::find(data_workloads, traffic.name, &DataWorkload::name);
  if (found == data_workloads.end()) return std::nullopt;
  return found->plan({.parameters = parameters,
                      .state = parameters.state.value_or(usual_state),
                      .run = usual_wait});
}

std::vector<Bout> plan_bouts(const ServeCommand& command) {
  const auto usual_layouts =
      serve::own_cpus().size() > 1 ? std::vector<std::size_t>{0, 1} : std::vector<std::size_t>{1};
  std::vector<Bout> bouts;
  for (const serve::Traffic& traffic : or_else(command.traffics, {serve::traffics.front()})) {
    for (const std::size_t layout : or_else(command.layouts, usual_layouts)) {
      for (const std::size_t reading : or_else(command.readings, {0})) {
        for (const unsigned count : or_else(command.connections, {1, 8, 64, 1000})) {
          for (const Offer& offer : or_else(command.offers, {Offer{}})) {
            bouts.emplace_back(serve::Layout::names[layout], static_cast<serve::Reading>(reading),
                               serve::Load{traffic,
                                           count,
                                           offer.rate,
                                           command.timing,
                                           {},
                                           plan_for(traffic, command.data)},
                               offer.percent);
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

void execute_serve(const ServeCommand& command) {
  Recorder recorder{command.destination, command.timing, command.rounds};
  std::vector<Bout> bouts = plan_bouts(command);
  const std::vector<Contender> contenders = contenders_of(command);
  recorder.run(
      [&] {
        for (std::size_t i = 0; i < bouts.size(); ++i) {
          recorder.measure(fmt::format("[{}/{}] ", i + 1, bouts.size()),
                           [&](Comparison& result, const GoOn& go_on) {
                             bouts[i].hold(contenders, recorder.interrupt, go_on, result);
                           });
        }
      },
      print_conclusion);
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
  add_list("--cpus", "split|shared,...", "Half of the CPUs each, or all for both [split,shared]",
           [&s](const std::string& given) {
             s.layouts.push_back(position_in(serve::Layout::names, given));
           });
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
