#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <hearth/runtime.hpp>
#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "live/workloads.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct LiveCommand {
  std::vector<std::string> workloads;
  Experiment experiment{.options = {}, .policies = {}, .parameters = {}, .timing = {30ms, 100ms}};
  bool json = false;
  bool decisions = false;
};

void show_progress(std::string_view workload, unsigned done, unsigned rounds) {
  if (::isatty(STDERR_FILENO) == 0) return;
  fmt::print(stderr, "\r\033[K");
  if (done < rounds) fmt::print(stderr, "{}: round {} of {}", workload, done + 1, rounds);
}

void execute(const LiveCommand& command) {
  const std::vector<Workload> known = live_workloads();
  std::vector<Workload> chosen = command.workloads.empty() ? known : std::vector<Workload>{};
  for (const std::string& name : command.workloads) chosen.push_back(find_workload(known, name));

  std::vector<Comparison> results;
  for (const Workload& workload : chosen) {
    results.push_back(compare(workload, command.experiment, [&](unsigned done) {
      show_progress(workload.name, done, command.experiment.rounds);
    }));
    if (!command.json) print_comparison(results.back(), command.decisions);
    static_cast<void>(std::fflush(stdout));
  }
  command.json ? print_json(to_json(results, command.experiment.timing)) : print_legend();
}

// `usual` supplies the policies when none is named.
template <class Usual>
void add_command(CLI::App& app, const std::string& name, const std::string& help, unsigned rounds,
                 Usual usual) {
  const auto state = std::make_shared<LiveCommand>();
  Experiment& experiment = state->experiment;
  experiment.rounds = rounds;
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("workload", state->workloads, "Workloads, as `list` names them [all]");
  add_policy_flag(command, experiment.policies);
  add_machine_flags(command, experiment.options);
  add_parameter_flags(command, experiment.parameters);
  const std::map<std::string, hearth::IoBackend> backends{{"uring", hearth::IoBackend::uring},
                                                          {"epoll", hearth::IoBackend::epoll}};
  command
      .add_option_function<std::string>(
          "--io",
          [state, backends](const auto& io) { state->experiment.options.io = backends.at(io); },
          "The I/O back end")
      ->transform(CLI::IsMember(backends, CLI::ignore_case));
  command.add_option("--rounds", experiment.rounds, fmt::format("Rounds [{}]", rounds))
      ->check(CLI::Range(1U, 10'000U));
  add_duration_flag(command, "--duration", "Measured time in a round", experiment.timing.measured,
                    1ms);
  add_duration_flag(command, "--warm-up", "Time before that", experiment.timing.warm_up, 0ms);
  command.add_flag("--decisions", state->decisions, "Show where wakeups went");
  command.add_flag("--json", state->json, "Write every round as JSON");
  command.callback([state, usual] {
    if (state->experiment.policies.empty()) state->experiment.policies = usual();
    execute(*state);
  });
}

}  // namespace

void add_live_commands(CLI::App& app) {
  add_command(app, "run", "Run workloads under one policy", 5,
              [] { return std::vector{hearth::Runtime{hearth::Options{.workers = 1}}.policy()}; });
  add_command(app, "compare", "Run workloads under every named policy, interleaved", 11, [] {
    std::vector<hearth::Policy> policies = named_policies();
    policies.insert(policies.begin() + 1, hearth::Policy::parse("default,reservation=off"));
    return policies;
  });
}

}  // namespace bench
