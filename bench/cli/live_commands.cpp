#include <fmt/format.h>

#include <hearth/runtime.hpp>
#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "cli/sweep.hpp"
#include "peers/native/peers.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct LiveCommand {
  std::vector<std::string> workloads;
  Experiment experiment{{}, {}, {}, {}, {30ms, 100ms}};
  Sweep sweep;
  Destination destination;
  Schedule schedule{1};
};

void run_workload(const LiveCommand& command, const Workload& workload, const std::string& place,
                  Recorder& recorder) {
  Experiment experiment = command.experiment;
  for (const Setting& setting : command.sweep.settings(workload, experiment, recorder.interrupt)) {
    experiment.parameters = setting.parameters;
    recorder.measure(place, [&](Comparison& comparison, const GoOn& go_on) {
      comparison.point = setting.point;
      compare(workload, experiment, recorder.interrupt, go_on, comparison);
    });
  }
}

// Without names: every workload that these settings suit. With them, a mistake is refused at once.
std::vector<Workload> choose_workloads(const LiveCommand& command) {
  const std::vector<Workload> known = live_workloads();
  const Shape shape = calibrate(command.experiment);
  std::vector<Workload> chosen;
  for (const std::string& name : command.workloads) {
    command.sweep.check(chosen.emplace_back(find_named(known, "workload", name)), shape);
  }
  for (const Workload& workload : command.workloads.empty() ? known : std::vector<Workload>{}) {
    try {
      command.sweep.check(workload, shape);
      chosen.push_back(workload);
    } catch (const std::invalid_argument& reason) {
      fmt::print(stderr, "Skipping {}: {}\n", workload.name, reason.what());
    }
  }
  return chosen;
}

void execute_live(const LiveCommand& command) {
  Recorder recorder{command.destination, command.experiment.timing, command.schedule};
  const std::vector<Workload> chosen = choose_workloads(command);
  recorder.run(
      [&] {
        for (std::size_t i = 0; i < chosen.size(); ++i) {
          run_workload(command, chosen[i], fmt::format("[{}/{}] ", i + 1, chosen.size()), recorder);
        }
      },
      print_conclusion);
}

void save_trace(const std::filesystem::path& directory, const Comparison& comparison,
                const Series& series, const std::string& json) {
  std::string name = comparison.title() + "-" + series.name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '-');
  write_file(directory / (name + ".trace.json"), json);
}

// `usual` supplies the policies when none is named.
template <class Usual>
void add_command(CLI::App& app, const std::string& name, const std::string& help, unsigned rounds,
                 Usual usual) {
  const auto state = std::make_shared<LiveCommand>();
  Experiment& experiment = state->experiment;
  state->schedule.rounds = rounds;
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("workload", state->workloads, "Workloads, as `list` names them [all]");
  add_policy_flag(command, experiment.policies);
  add_peer_flag(command, Peer::Role::jobs, experiment.peers);
  add_machine_flags(command, experiment.options);
  add_parameter_flags(command, experiment.parameters);
  add_parameter_flag(command, experiment.parameters, "rate", "RATE",
                     "Offer this many requests a second in an open loop, such as 50k");
  add_parsed(command, "--sweep", "NAME[=VALUE,...]", "Run at each value of one of those parameters",
             [state](const std::string& given) { state->sweep = Sweep{given}; });
  add_io_flag(command, "The I/O back end",
              [state](hearth::IoBackend io) { state->experiment.options.io = io; });
  state->schedule.add_flags(command);
  add_timing_flags(command, experiment.timing);
  add_parsed(command, "--trace", "DIRECTORY",
             "Also trace each policy, for Perfetto and the report's timeline",
             [state](const std::string& directory) {
               std::filesystem::create_directories(directory);
               state->experiment.on_trace = std::bind_front(save_trace, directory);
             });
  state->destination.add_flags(command);
  command.callback([state, usual] {
    if (state->experiment.policies.empty()) state->experiment.policies = usual(*state);
    execute_live(*state);
  });
}

std::vector<hearth::Policy> policy_in_force(const LiveCommand& /*command*/) {
  return {hearth::Runtime{hearth::Options{.workers = 1}}.policy()};
}

std::vector<hearth::Policy> rivals(const LiveCommand& command) {
  if (!command.experiment.peers.empty()) return policy_in_force(command);
  std::vector<hearth::Policy> policies = named_policies();
  policies.insert(policies.begin() + 1, hearth::Policy::parse("default,reservation=off"));
  return policies;
}

}  // namespace

void add_live_commands(CLI::App& app) {
  add_command(app, "run", "Run workloads under one policy", 5, policy_in_force);
  add_command(app, "compare",
              "Run workloads under every named policy, or beside peers, interleaved", 11, rivals);
  app.add_subcommand(std::string{threads_peer})->group("")->callback([] {
    throw CLI::RuntimeError{run_as_peer(run_on_threads)};
  });
}

}  // namespace bench
