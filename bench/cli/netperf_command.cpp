// `hearth-bench sis-cache`: the published experiment, on the model of Linux in sim/kernel.
#include <fmt/format.h>

#include <memory>

#include "api/settings.hpp"
#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "live/installed.hpp"
#include "sim/kernel/netperf.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using sim::kernel::Features;
using sim::kernel::Findings;

struct Condition {
  std::string_view name;
  bool Features::* flag;
};

constexpr auto conditions = std::to_array<Condition>({{"strict", &Features::strict},
                                                      {"pull", &Features::pull},
                                                      {"sync", &Features::sync},
                                                      {"scan-limit", &Features::scan_limit},
                                                      {"idle-balance", &Features::idle_balance},
                                                      {"tick-balance", &Features::tick_balance}});

struct NetperfCommand {
  hearth::Options options{.topology =
                              "pack:2 [numa] l3:1(size=105MiB) l2:56(size=2MiB) core:1 pu:2"};
  sim::kernel::Experiment experiment;
  sim::Costs costs;
  std::vector<std::string> without;
  bool json = false;
};

Json as_json(const Findings& findings) {
  return {{"throughput", findings.wakeups},
          {"moved_share", findings.moved_share},
          {"stacked_share", findings.stacked_share},
          {"busy_share", findings.busy_share},
          {"scan_limit", findings.scan_limit}};
}

std::vector<std::string> as_row(std::string_view name, const Findings& findings) {
  return {std::string{name}, format_rate(findings.wakeups),
          fmt::format("{:.4f}%", 100 * findings.moved_share),
          fmt::format("{:.0f}%", 100 * findings.busy_share),
          fmt::format("{:.0f}", findings.scan_limit)};
}

void run_experiment(NetperfCommand command) {
  sim::kernel::Experiment& experiment = command.experiment;
  for (const std::string& name : command.without) {
    experiment.features.*find_named(conditions, "condition", name).flag = false;
  }
  if (std::max({experiment.move_penalty, experiment.idle_exit, experiment.race}) > 100us) {
    throw std::invalid_argument{"--move-penalty, --idle-exit and --race may be at most 100 us"};
  }
  const hearth::detail::Topology topology{
      hearth::detail::settings_from(command.options).plan.threads};
  const Findings before = run_netperf(topology, command.costs, experiment);
  experiment.features.reserve = true;
  const Findings after = run_netperf(topology, command.costs, experiment);
  if (command.json) {
    const Json document{
        {"simulated", true}, {"without", as_json(before)}, {"with", as_json(after)}};
    return fmt::print("{}", to_text(document));
  }
  fmt::print("netperf TCP_RR on Linux 6.6, SIMULATED: {} pairs on {} CPUs\n", experiment.pairs,
             topology.workers());
  print_table({{"", "round trips/s", "moved", "busy", "scan limit"},
               as_row("without SIS_CACHE", before),
               as_row("with", after)});
  fmt::print(
      "The scan limit is how many CPUs a wakeup may look at. The load at which wakeups move, and "
      "so\nat which SIS_CACHE helps, depends on --idle-exit: try 10us.\n");
}

}  // namespace

void add_netperf_command(CLI::App& app) {
  const auto state = std::make_shared<NetperfCommand>();
  sim::kernel::Experiment& experiment = state->experiment;
  CLI::App& command =
      *app.add_subcommand("sis-cache", "Repeat the SIS_CACHE experiment on a model of Linux");
  command.footer(manual_page("simulator.md").string() +
                 " explains the conditions, and how much the assumed times matter.");
  add_parsed(command, "--topology", "FILE|DESCRIPTION",
             "An hwloc XML file or description [two sockets of 56 cores with 2 threads]",
             [state](const std::string& given) { state->options.topology = given; });
  command.add_option("--pairs", experiment.pairs, "Clients, each with a server")
      ->capture_default_str()
      ->check(CLI::Range(1, 10'000));
  command.add_option("--without", state->without, "A condition to leave out. May be repeated")
      ->delimiter(',')
      ->type_name("strict|pull|sync|scan-limit|idle-balance|tick-balance");
  command.add_option("--seed", experiment.seed, "Seed of the random times")->capture_default_str();
  add_duration_flag(command, "--move-penalty", "What a move costs besides refilling caches",
                    experiment.move_penalty, 0ms);
  add_duration_flag(command, "--idle-exit", "How long an idle CPU takes to wake",
                    experiment.idle_exit, 0ms);
  add_duration_flag(command, "--race", "From choosing a CPU to marking it", experiment.race, 0ms);
  add_duration_flag(command, "--duration", "Simulated time to measure", experiment.measured, 1ms);
  add_duration_flag(command, "--warm-up", "Simulated time before that", experiment.warm_up, 0ms);
  command.add_flag("--json", state->json, "Write JSON");
  command.callback([state] { run_experiment(*state); });
}

}  // namespace bench
