// hearth-bench run and compare: workloads in one process.
#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "cli/sweep.hpp"
#include "live/comparison.hpp"

namespace bench {
namespace {

void save_trace(const std::filesystem::path& directory, const Comparison& comparison,
                const Series& series, const std::string& json) {
  std::string name = comparison.title() + "-" + series.name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '-');
  write_file(directory / (name + ".trace.json"), json);
}

struct LiveCommand {
  LiveCommand(CLI::App& command, unsigned rounds)
      : compares{command.check_name("compare")}, schedule{rounds} {
    command.add_option("workload", names, "Workloads, as `list` names them [all]");
    add_policy_flag(command, experiment.contenders);
    add_peer_flag(command, Contender::Role::jobs, rivals);
    add_machine_flags(command, experiment.options);
    add_parameter_flags(command, experiment.parameters);
    add_parameter_flag(command, experiment.parameters, "rate", "RATE",
                       "Offer this many requests a second in an open loop, such as 50k");
    add_value(command, "--sweep", "NAME[=VALUE,...]",
              "Run at each value of one of those parameters", sweep,
              [](const std::string& given) { return Sweep{given}; });
    add_value(command, "--io", "epoll|uring", "The I/O back end", experiment.options.io, parse_io);
    schedule.add_flags(command);
    add_timing_flags(command, experiment.timing);
    add_parsed(command, "--trace", "DIRECTORY",
               "Also trace each policy, for Perfetto and the report's timeline",
               [this](const std::string& directory) {
                 std::filesystem::create_directories(directory);
                 experiment.on_trace = std::bind_front(save_trace, directory);
               });
    destination.add_flags(command);
  }

  void execute() {
    Recorder recorder{destination, experiment.timing, schedule};
    if (experiment.contenders.empty()) experiment.contenders = usual_policies();
    experiment.contenders.insert(experiment.contenders.end(), rivals.begin(), rivals.end());
    const std::vector<Workload> chosen = choose_workloads();
    recorder.run(
        chosen.size(), [&](std::size_t i) { run_workload(chosen[i], recorder); }, print_conclusion);
  }

  // Every named one if there is nothing else to compare, and otherwise the one in force.
  [[nodiscard]] std::vector<Contender> usual_policies() const {
    if (!compares || !rivals.empty())
      return {Contender::of(hearth::Runtime{{.workers = 1}}.policy())};
    std::vector<Contender> policies = named_policies();
    policies.insert(policies.begin() + 1,
                    Contender::of(hearth::Policy::parse("default,reservation=off")));
    return policies;
  }

  // Without names: every workload that these settings suit. With them, a mistake is refused at
  // once.
  std::vector<Workload> choose_workloads() {
    const hearth::Runtime probe{experiment.options};
    workers = probe.workers();
    const std::vector<Workload> known = workloads(Workload::Runs::live);
    std::vector<Workload> wanted = names.empty() ? known : std::vector<Workload>{};
    for (const std::string& name : names) wanted.push_back(find_named(known, "workload", name));
    std::vector<Workload> chosen;
    for (const Workload& workload : wanted) {
      try {
        for (const Setting& setting :
             sweep.settings(experiment.parameters, workers, [] { return 1; }))
          check(workload, setting.parameters, probe);
        chosen.push_back(workload);
      } catch (const std::invalid_argument& reason) {
        if (!names.empty()) throw;
        fmt::print(stderr, "Skipping {}: {}\n", workload.name, reason.what());
      }
    }
    return chosen;
  }

  void run_workload(const Workload& workload, Recorder& recorder) const {
    Experiment own = experiment;
    const auto closed_loop = [&] {
      own.parameters.rate.reset();
      return compare(workload, own, recorder.interrupt).full_load(recorder.interrupt);
    };
    for (const Setting& setting : sweep.settings(experiment.parameters, workers, closed_loop)) {
      own.parameters = setting.parameters;
      Match match = compare(workload, own, recorder.interrupt);
      match.result.point = setting.point;
      recorder.measure(std::move(match));
    }
  }

  bool compares;
  Schedule schedule;
  std::vector<std::string> names;
  std::vector<Contender> rivals;
  Experiment experiment{
      {}, {}, {}, {std::chrono::milliseconds{30}, std::chrono::milliseconds{100}}};
  Sweep sweep;
  Destination destination;
  unsigned workers = 0;
};

}  // namespace

void add_live_commands(CLI::App& app) {
  add_command<LiveCommand>(app, "run", "Run workloads under one policy", 5U);
  add_command<LiveCommand>(
      app, "compare", "Run workloads under every named policy, or beside peers, interleaved", 11U);
}

}  // namespace bench
