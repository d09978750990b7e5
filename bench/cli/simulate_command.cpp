// hearth-bench simulate: the runtime's scheduler on a model of any machine.
#include "api/settings.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/result_files.hpp"
#include "common/workloads.hpp"
#include "sim/scene.hpp"

namespace bench {
namespace {

Account for_each_wakeup(const Account& account, const hearth::Stats& stats) {
  const auto count = std::max<Duration::rep>(static_cast<Duration::rep>(stats.wakeups), 1);
  return {account.working / count, account.switching / count, account.sharing / count,
          account.waking / count, account.spinning / count};
}

struct SimulateCommand {
  explicit SimulateCommand(CLI::App& command) {
    command.add_option("workload", name, "A workload, as `list` names it")->required();
    add_policy_flag(command, policies);
    add_machine_flags(command, options);
    add_parameter_flags(command, parameters);
    add_timing_flags(command, timing);
    const auto add_cost = [&](const char* flag, double& into, const char* help) {
      command.add_option(flag, into, help)->capture_default_str()->check(CLI::Range(0.1, 1000.0));
    };
    add_cost("--hit-ns", costs.hit, "Time for a line of state found in L2");
    add_cost("--move-ns", costs.same_llc, "Time for one from elsewhere in the LLC");
    command.add_flag("--decisions", decisions, "Show where wakeups went");
    command.add_flag("--json", json, "Write JSON");
  }

  void execute() const {
    const Comparison result = simulate();
    if (json) return fmt::print("{}", to_json({true, false, {}, timing, {result}}));
    fmt::print("{}, SIMULATED: {} workers, {} after a warm-up of {}, seed {}\n", result.workload,
               result.shape.workers, format_duration(timing.measured),
               format_duration(timing.warm_up), parameters.seed);
    print_tables(result, decisions);
    print_paragraph("",
                    "CPU time for each wakeup, outside the fibers. A worker spins only when it has "
                    "nothing to run.");
    print_table(costs_table(result));
  }

  [[nodiscard]] Comparison simulate() const {
    const Workload workload = find_named(workloads(), "workload", name);
    if (std::max(parameters.handlers, parameters.hogs) > 100'000U)
      throw std::invalid_argument{"the simulator takes up to 100000 handlers, and as many hogs"};
    const hearth::detail::Topology topology{hearth::detail::settings_from(options).plan.threads};
    Comparison result{{}, options.topology.value_or(""), {}};
    for (const Contender& each : policies.empty() ? named_policies() : policies) {
      sim::Scene scene{topology, each.policy.value_or(hearth::Policy{}), costs, parameters};
      const Job job = workload.job(scene.shape);
      result.workload = job.title();
      result.shape = job.shape;
      prepare(scene, job);
      Series& series = result.series.emplace_back(Series{each.name, false, {scene.run(timing)}});
      series.each_wakeup = for_each_wakeup(scene.account, series.rounds.front().stats);
    }
    return result;
  }

  std::string name;
  hearth::Options options;
  std::vector<Contender> policies;
  Parameters parameters;
  Timing timing{std::chrono::milliseconds{20}, std::chrono::milliseconds{30}};
  sim::Costs costs;
  bool json = false;
  bool decisions = false;
};

}  // namespace

void add_simulate_command(CLI::App& app) {
  add_command<SimulateCommand>(app, "simulate", "Run a workload on a model of any machine");
}

}  // namespace bench
