// `hearth-bench sis-cache`: the published experiment, on the model of Linux in sim/kernel.
#include "api/settings.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/result_files.hpp"
#include "live/child.hpp"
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

Json as_json(const Findings& findings) {
  return {{"throughput", findings.wakeups},
          {"moved_share", findings.moved_share},
          {"busy_share", findings.busy_share},
          {"scan_limit", findings.scan_limit}};
}

std::vector<std::string> as_row(std::string_view name, const Findings& findings) {
  return {std::string{name}, format_rate(findings.wakeups),
          fmt::format("{:.4f}%", 100 * findings.moved_share),
          fmt::format("{:.0f}%", 100 * findings.busy_share),
          fmt::format("{:.0f}", findings.scan_limit)};
}

struct NetperfCommand {
  explicit NetperfCommand(CLI::App& command) {
    command.footer(manual_page("simulator.md").string() +
                   " explains the conditions, and how much the assumed times matter.");
    add_value(command, "--topology", "FILE|DESCRIPTION",
              "An hwloc XML file or description [two sockets of 56 cores with 2 threads]",
              options.topology, std::identity{});
    add_value(command, "--pairs", "N", "Clients, each with a server [224]", experiment.pairs,
              Between{1, 10'000});
    const auto leave_out = [this](const std::string& name) {
      experiment.features.*find_named(conditions, "condition", name).flag = false;
    };
    add_parsed(command, "--without", "strict|pull|sync|scan-limit|idle-balance|tick-balance",
               "A condition to leave out. May be repeated", leave_out)
        ->take_all()
        ->allow_extra_args()
        ->delimiter(',');
    command.add_option("--seed", experiment.seed, "Seed of the random times")
        ->capture_default_str();
    add_duration_flag(command, "--idle-exit", "How long an idle CPU takes to wake",
                      experiment.idle_exit, 0ms);
    add_duration_flag(command, "--race", "From choosing a CPU to marking it", experiment.race, 0ms);
    add_duration_flag(command, "--duration", "Simulated time to measure", experiment.measured);
    add_duration_flag(command, "--warm-up", "Simulated time before that", experiment.warm_up, 0ms);
    command.add_flag("--json", json, "Write JSON");
  }

  void execute() {
    if (std::max(experiment.idle_exit, experiment.race) > 100us)
      throw std::invalid_argument{"--idle-exit and --race may be at most 100 us"};
    const hearth::detail::Topology topology{hearth::detail::settings_from(options).plan.threads};
    const Findings before = run_netperf(topology, sim::Costs{}, experiment);
    experiment.features.reserve = true;
    const Findings after = run_netperf(topology, sim::Costs{}, experiment);
    const Json document{
        {"simulated", true}, {"without", as_json(before)}, {"with", as_json(after)}};
    if (json) return fmt::print("{}", to_text(document));
    fmt::print("netperf TCP_RR on Linux 6.6, SIMULATED: {} pairs on {} CPUs\n", experiment.pairs,
               topology.workers());
    print_table({{"", "round trips/s", "moved", "busy", "scan limit"},
                 as_row("without SIS_CACHE", before),
                 as_row("with", after)});
    print_paragraph(
        "",
        "The scan limit is how many CPUs a wakeup may look at. The load at which wakeups move, and "
        "so at which SIS_CACHE helps, depends on --idle-exit: try 10us.");
  }

  hearth::Options options{.topology =
                              "pack:2 [numa] l3:1(size=105MiB) l2:56(size=2MiB) core:1 pu:2"};
  sim::kernel::Experiment experiment;
  bool json = false;
};

}  // namespace

void add_netperf_command(CLI::App& app) {
  add_command<NetperfCommand>(app, "sis-cache",
                              "Repeat the SIS_CACHE experiment on a model of Linux");
}

}  // namespace bench
