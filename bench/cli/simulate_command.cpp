#include <fmt/format.h>

#include <memory>

#include "api/settings.hpp"
#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "sim/scene.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct SimulateCommand {
  std::string workload;
  hearth::Options options;
  std::vector<hearth::Policy> policies;
  Parameters parameters;
  Timing timing{20ms, 30ms};
  sim::Costs costs;
  bool json = false;
  bool decisions = false;
};

struct Outcome {
  std::string policy;
  Figures figures;
  Shape shape;
  std::uint64_t events;
  sim::Account account;

  [[nodiscard]] Duration for_each_wakeup(Duration total) const {
    return total / std::max<Duration::rep>(static_cast<Duration::rep>(figures.stats.wakeups), 1);
  }

  [[nodiscard]] Duration scheduler() const { return for_each_wakeup(account.scheduling()); }
};

Json costs_of(const Outcome& outcome) {
  const sim::Account& account = outcome.account;
  return {{"scheduler_ns", outcome.scheduler().count()},
          {"sharing_ns", outcome.for_each_wakeup(account.sharing).count()},
          {"waking_ns", outcome.for_each_wakeup(account.waking).count()},
          {"spinning_ns", outcome.for_each_wakeup(account.spinning).count()}};
}

Table table_of_costs(const std::vector<Outcome>& outcomes) {
  Table table{{"", "scheduler", "= switching", "+ cache lines", "+ parking", "idle spinning"}};
  for (const Outcome& outcome : outcomes) {
    const auto each = [&](Duration total) {
      return format_duration(outcome.for_each_wakeup(total));
    };
    table.push_back({outcome.policy, format_duration(outcome.scheduler()),
                     each(outcome.account.switching), each(outcome.account.sharing),
                     each(outcome.account.waking), each(outcome.account.spinning)});
  }
  return table;
}

// The first policy's figures stand at the top level too, since most runs have only one.
void print_as_json(std::string_view workload, const SimulateCommand& command,
                   const std::vector<Outcome>& outcomes) {
  Json document = json_document(true);
  document["workload"] = workload;
  if (command.options.topology) document["topology"] = *command.options.topology;
  document["shape"] = to_json(outcomes.front().shape);
  document["warm_up_ns"] = command.timing.warm_up.count();
  document["duration_ns"] = command.timing.measured.count();
  Json policies;
  for (const Outcome& outcome : outcomes) {
    Json entry{{"policy", outcome.policy}, {"events", outcome.events}};
    entry.update(to_json(outcome.figures));
    entry["each_wakeup"] = costs_of(outcome);
    policies.push_back(std::move(entry));
  }
  document.update(policies.front());
  document["policies"] = std::move(policies);
  fmt::print("{}", to_text(document));
}

void print_as_text(std::string_view workload, const SimulateCommand& command,
                   const std::vector<Outcome>& outcomes, Duration took) {
  const Outcome& first = outcomes.front();
  fmt::print("{}, SIMULATED: {} workers, {} after a warm-up of {}, seed {}\n", workload,
             first.shape.workers, format_duration(command.timing.measured),
             format_duration(command.timing.warm_up), command.parameters.seed);
  Comparison comparison;
  double events = 0;
  for (const Outcome& outcome : outcomes) {
    comparison.series.push_back({outcome.policy, false, {outcome.figures}});
    events += static_cast<double>(outcome.events);
  }
  print_tables(comparison, command.decisions);
  fmt::print(
      "CPU time for each wakeup, outside the fibers. A worker spins only when it has nothing to "
      "run.\n");
  print_table(table_of_costs(outcomes));
  static_cast<void>(std::fflush(stdout));
  // Apart from the results, which are the same in every run.
  fmt::print(stderr, "{} events, at {} a second\n", format_rate(events),
             format_rate(events / seconds(took)));
}

void execute(SimulateCommand& command) {
  const std::vector<sim::Workload> known = sim::workloads();
  const sim::Workload& workload = find_named(known, "workload", command.workload);
  constexpr unsigned most_fibers = 100'000;
  if (std::max(command.parameters.handlers, command.parameters.hogs) > most_fibers) {
    throw std::invalid_argument{"the simulator takes up to 100000 handlers, and as many hogs"};
  }
  const hearth::detail::Settings settings = hearth::detail::settings_from(command.options);
  const hearth::detail::Topology topology{settings.plan.threads};
  if (command.policies.empty()) command.policies = named_policies();

  const Instant began = Clock::now();
  std::vector<Outcome> outcomes;
  for (const hearth::Policy& policy : command.policies) {
    sim::Scene scene{topology, policy, command.costs, command.parameters};
    workload.prepare(scene);
    const Figures figures = scene.run(command.timing);
    outcomes.push_back(
        {policy.to_string(), figures, scene.shape, scene.engine.events(), scene.account});
  }
  std::string name{workload.name};
  if (const auto* data = std::ranges::find(data_workloads, name, &DataWorkload::name);
      data != data_workloads.end()) {
    name += data->plan(outcomes.front().shape).use.suffix();
  }
  command.json ? print_as_json(name, command, outcomes)
               : print_as_text(name, command, outcomes, Clock::now() - began);
}

}  // namespace

void add_simulate_command(CLI::App& app) {
  const auto state = std::make_shared<SimulateCommand>();
  CLI::App& command = *app.add_subcommand("simulate", "Run a workload on a model of any machine");
  command.add_option("workload", state->workload, "A workload, as `list` names it")->required();
  add_policy_flag(command, state->policies);
  add_machine_flags(command, state->options);
  add_parameter_flags(command, state->parameters);
  add_duration_flag(command, "--duration", "Simulated time to measure", state->timing.measured,
                    1ms);
  add_duration_flag(command, "--warm-up", "Simulated time before that", state->timing.warm_up, 0ms);
  command.add_option("--hit-ns", state->costs.hit, "Time for a line of state found in L2")
      ->capture_default_str()
      ->check(CLI::Range(0.1, 1000.0));
  command.add_option("--move-ns", state->costs.same_llc, "Time for one from elsewhere in the LLC")
      ->capture_default_str()
      ->check(CLI::Range(0.1, 1000.0));
  command.add_flag("--decisions", state->decisions, "Show where wakeups went");
  command.add_flag("--json", state->json, "Write JSON");
  command.callback([state] { execute(*state); });
}

}  // namespace bench
