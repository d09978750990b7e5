// hearth-bench serve: servers in processes of their own, under load from this one.
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "live/match.hpp"
#include "live/work.hpp"
#include "serve/bout.hpp"
#include "serve/servers.hpp"

namespace bench {
namespace {

using serve::Bout;
using serve::Layout;
using serve::Reading;
using serve::Traffic;

// A fixed rate, a share of the first server's full load, or neither for a closed loop.
struct Offer {
  std::optional<double> rate{};
  std::optional<unsigned> percent{};
};

Offer parse_offer(std::string_view given) {
  if (!given.ends_with('%')) return {.rate = parse_rate(given)};
  try {
    return {.percent = Between{1, 1000}(given.substr(0, given.size() - 1))};
  } catch (const std::invalid_argument&) {
    throw std::invalid_argument{hearth::detail::text::quote(given) +
                                " is not a whole percentage from 1% to 1000%"};
  }
}

Traffic parse_traffic(std::string_view given) {
  return find_named(serve::traffics, "traffic", given);
}

Contender other_build(const std::string& path) {
  return {.name = path, .program = std::filesystem::absolute(path), .is_hearth = true};
}

std::optional<DataPlan> plan_for(const Traffic& traffic, unsigned connections,
                                 const Parameters& given) {
  constexpr std::size_t usual_state = std::size_t{64} << 10U;
  if (!traffic.work) return std::nullopt;
  DataPlan plan{*traffic.work, usual_state, {}, given.only_reads};
  if (plan.suits_threads()) {
    plan.state = traffic.l2s_of_state * l2_bytes(hearth::Runtime{{.workers = 1}}) / connections;
    plan.steps_per_ns = Arithmetic::measure_steps_per_ns();
  }
  plan.state = given.state.value_or(plan.state);
  return plan;
}

template <class T>
std::vector<T> or_else(const std::vector<T>& given, const std::vector<T>& usual) {
  return given.empty() ? usual : given;
}

struct ServeCommand {
  explicit ServeCommand(CLI::App& command) {
    command.footer("Flags that take a list run every combination.\n\n" +
                   describe_each("Traffic", serve::traffics));
    const auto add_list = [&](const char* flag, const char* type, const char* help, auto& into,
                              auto parse) {
      return add_value(command, flag, type, help, into, parse)->delimiter(',');
    };
    add_list("traffic", "NAME", "What the client sends, from the list below [echo]", traffics,
             parse_traffic)
        ->expected(0, -1)
        ->allow_extra_args();
    add_list("--connections", "N,...", "Connections [as below, or 1,8,64,1000]", connections,
             Between{1, serve::most_connections});
    add_list("--cpus", "split|shared,...", "Half of the CPUs each, or all for both [split,shared]",
             layouts, Layout::named);
    add_list("--reads", "roomy|exact,...",
             "The handler reads all that has come, or with read_exact [roomy]", readings,
             serve::parse_reading);
    add_list("--rate", "RATE|PERCENT%,...",
             "An open loop: requests a second, or a share of the first server's full load", offers,
             parse_offer);
    add_parameter_flag(command, data, "state", "SIZE",
                       "Of a session or a shard [as below, or 64KiB]");
    add_access_flag(command, data);
    add_policy_flag(command, policies);
    add_list("--io", "epoll|uring,...", "hearth's I/O back ends", backends, parse_io);
    add_peer_flag(command, Contender::Role::server, rivals);
    add_value(command, "--against", "PROGRAM", "Another build's hearth-bench, as a peer", rivals,
              other_build)
        ->check(CLI::ExistingFile);
    schedule.add_flags(command);
    add_timing_flags(command, timing);
    destination.add_flags(command);
  }

  void execute() const {
    Recorder recorder{destination, timing, schedule};
    const std::vector<Bout> all = bouts();
    const auto hold = [&](std::size_t i) {
      recorder.measure(all[i].among(servers(), recorder.interrupt));
    };
    recorder.run(all.size(), hold, print_conclusion);
  }

  [[nodiscard]] std::vector<Bout> bouts() const {
    std::vector<Layout> usual_layouts{Layout{}};
    if (serve::own_cpus().size() > 1) usual_layouts = {Layout::named("split"), Layout{}};
    std::vector<Bout> all;
    for (const Traffic& traffic : or_else(traffics, {serve::traffics.front()})) {
      const auto usual_counts = traffic.connections != 0 ? std::vector{traffic.connections}
                                                         : std::vector{1U, 8U, 64U, 1000U};
      for (const Layout& layout : or_else(layouts, usual_layouts)) {
        for (const Reading reading : or_else(readings, {Reading::roomy})) {
          for (const unsigned count : or_else(connections, usual_counts)) {
            for (const Offer& offer : or_else(offers, {Offer{}})) {
              all.push_back({{count, offer.rate, timing},
                             traffic,
                             layout,
                             reading,
                             plan_for(traffic, count, data),
                             offer.percent});
              all.back().check();
            }
          }
        }
      }
    }
    return all;
  }

  // With no rival given, they are those that are built in and can serve the first traffic.
  [[nodiscard]] std::vector<Contender> servers() const {
    std::vector<Contender> all;
    for (const Contender& policy : or_else(policies, {Contender::of({})})) {
      if (backends.empty()) all.push_back(policy);
      for (const hearth::IoBackend io : backends) {
        const std::string name = io == hearth::IoBackend::uring ? "uring" : "epoll";
        all.emplace_back(policy).name += " on " + name;
        all.back().variables.push_back("HEARTH_IO=" + name);
      }
    }
    all.insert(all.end(), rivals.begin(), rivals.end());
    if (all.size() > 1) return all;
    const auto work = traffics.empty() ? std::nullopt : traffics.front().work;
    if (!work) all.push_back(Contender::named("bare-epoll"));
    all.push_back(
        Contender::named(!work || DataPlan{*work}.suits_threads() ? "threads" : "by-hand"));
    return all;
  }

  std::vector<Traffic> traffics;
  std::vector<unsigned> connections;
  std::vector<Layout> layouts;
  std::vector<Reading> readings;
  std::vector<Offer> offers;
  std::vector<Contender> policies;
  std::vector<hearth::IoBackend> backends;
  std::vector<Contender> rivals;
  Parameters data;  // of the traffic that has some
  Schedule schedule{7};
  Timing timing{std::chrono::milliseconds{40}, std::chrono::milliseconds{150}};
  Destination destination;
};

}  // namespace

void add_serve_command(CLI::App& app) {
  add_command<ServeCommand>(app, "serve", "Compare servers that a client in another process loads");
}

}  // namespace bench
