// hearth-bench serve: servers in processes of their own, under load from this one.
#include <fmt/format.h>

#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "live/calibration.hpp"
#include "live/work.hpp"
#include "serve/bout.hpp"
#include "serve/servers.hpp"

namespace bench {
namespace {

using serve::Bout;
using serve::most_connections;
using serve::Server;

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
  std::vector<Peer> peers;
  std::vector<Server> other_builds;
  Parameters data;  // of the traffic that has some
  Schedule schedule{7};
  Timing timing{std::chrono::milliseconds{40}, std::chrono::milliseconds{150}};
  Destination destination;
};

template <class T>
std::vector<T> or_else(const std::vector<T>& given, const std::vector<T>& usual) {
  return given.empty() ? usual : given;
}

std::optional<DataPlan> plan_for(const serve::Traffic& traffic, unsigned connections,
                                 const Parameters& given) {
  if (!traffic.work) return std::nullopt;
  DataPlan plan{*traffic.work, usual_state, given.think.value_or(usual_wait)};
  if (plan.has_shards()) plan.use = given.use;
  if (plan.suits_threads()) {
    plan.state = traffic.l2s_of_state * l2_bytes(hearth::Runtime{{.workers = 1}}) / connections;
    plan.steps_per_ns = Arithmetic::measure_steps_per_ns();
  }
  plan.state = given.state.value_or(plan.state);
  return plan;
}

std::vector<Bout> plan_bouts(const ServeCommand& command) {
  const auto usual_layouts =
      serve::own_cpus().size() > 1 ? std::vector<std::size_t>{0, 1} : std::vector<std::size_t>{1};
  std::vector<Bout> bouts;
  for (const serve::Traffic& traffic : or_else(command.traffics, {serve::traffics.front()})) {
    const auto usual_counts = traffic.connections != 0 ? std::vector{traffic.connections}
                                                       : std::vector{1U, 8U, 64U, 1000U};
    for (const std::size_t layout : or_else(command.layouts, usual_layouts)) {
      for (const std::size_t reading : or_else(command.readings, {0})) {
        for (const unsigned count : or_else(command.connections, usual_counts)) {
          for (const Offer& offer : or_else(command.offers, {Offer{}})) {
            bouts.emplace_back(serve::Layout::names[layout], static_cast<serve::Reading>(reading),
                               serve::Load{traffic,
                                           count,
                                           offer.rate,
                                           command.timing,
                                           {},
                                           plan_for(traffic, count, command.data)},
                               offer.percent);
          }
        }
      }
    }
  }
  return bouts;
}

// With no rival given, they are those that are built in and can serve the first traffic.
std::vector<Server> servers_of(const ServeCommand& command) {
  std::vector<Server> all;
  for (const hearth::Policy& policy : or_else(command.policies, {hearth::Policy{}})) {
    for (const auto io : or_else(command.backends, {std::nullopt})) {
      all.push_back(Server::hearth(policy, io));
    }
  }
  for (const Peer& peer : command.peers) all.push_back(Server::of(peer));
  all.insert(all.end(), command.other_builds.begin(), command.other_builds.end());
  if (all.size() > 1) return all;
  const auto work = command.traffics.empty() ? std::nullopt : command.traffics.front().work;
  if (!work) all.push_back(Server::of(find_named(peers(), "peer", "bare-epoll")));
  const bool suits_threads = !work || DataPlan{*work}.suits_threads();
  all.push_back(Server::of(find_named(peers(), "peer", suits_threads ? "threads" : "by-hand")));
  return all;
}

void execute_serve(const ServeCommand& command) {
  Recorder recorder{command.destination, command.timing, command.schedule};
  std::vector<Bout> bouts = plan_bouts(command);
  const std::vector<Server> servers = servers_of(command);
  recorder.run(
      [&] {
        for (std::size_t i = 0; i < bouts.size(); ++i) {
          recorder.measure(fmt::format("[{}/{}] ", i + 1, bouts.size()),
                           [&](Comparison& result, const GoOn& go_on) {
                             bouts[i].hold(servers, recorder.interrupt, go_on, result);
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

// The other side of serve/echo.hpp, which is no command for people.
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
                 describe_each("Traffic", serve::traffics));
  const auto add_list = [&](const char* flag, const char* type, const char* help, auto read) {
    return add_parsed(command, flag, type, help, read)->take_all()->delimiter(',');
  };
  add_list("traffic", "NAME", "What the client sends, from the list below [echo]",
           [&s](const std::string& given) {
             s.traffics.push_back(find_named(serve::traffics, "traffic", given));
           })
      ->expected(0, -1)
      ->allow_extra_args();
  add_list(
      "--connections", "N,...", "Connections [as below, or 1,8,64,1000]",
      [&s](const std::string& given) {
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
  add_parameter_flag(command, s.data, "state", "SIZE",
                     "Of a session or a shard [as below, or 64KiB]");
  add_parameter_flag(command, s.data, "think", "TIME",
                     "The back end's mean time in `per-request` [20us]");
  add_data_flags(command, s.data.use);
  add_policy_flag(command, s.policies);
  add_io_flag(command, "hearth's I/O back ends",
              [&s](hearth::IoBackend io) { s.backends.emplace_back(io); })
      ->take_all()
      ->delimiter(',');
  add_peer_flag(command, Peer::Role::server, s.peers);
  add_parsed(
      command, "--against", "PROGRAM", "Another build's hearth-bench, as a peer",
      [&s](const std::string& given) { s.other_builds.push_back(Server::other_build(given)); })
      ->take_all()
      ->check(CLI::ExistingFile);
  s.schedule.add_flags(command);
  add_timing_flags(command, s.timing);
  s.destination.add_flags(command);
  command.callback([state] { execute_serve(*state); });
  add_server_command(app);
}

}  // namespace bench
