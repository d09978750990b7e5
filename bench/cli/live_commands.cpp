#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <hearth/runtime.hpp>
#include <memory>
#include <thread>

#include "cli/commands.hpp"
#include "cli/csv.hpp"
#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "cli/sweep.hpp"
#include "live/stage.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct LiveCommand {
  std::vector<std::string> workloads;
  Experiment experiment{{}, {}, {}, {}, {30ms, 100ms}};
  Sweep sweep;
  std::string output;
  bool json = false;
  bool csv = false;
  bool decisions = false;
  bool verdict = false;
};

std::map<std::string, std::string> describe_machine() {
  utsname system{};
  ::uname(&system);
  std::map<std::string, std::string> machine{
      {"kernel", fmt::format("{} {}, {}", +system.sysname, +system.release, +system.machine)},
      {"hardware_threads", std::to_string(std::thread::hardware_concurrency())},
      {"compiler", __VERSION__},
      {"hearth", HEARTH_VERSION},
      {"date", fmt::format("{:%F %R} UTC", fmt::gmtime(std::time(nullptr)))}};
  std::ifstream processors{"/proc/cpuinfo"};
  for (std::string line; std::getline(processors, line);) {
    if (line.starts_with("model name")) machine["cpu"] = line.substr(line.find(':') + 2);
  }
  return machine;
}

// A terminal gets a line that is rewritten. A log gets one for each comparison, if the results are
// not going there as they come.
void show_progress(const LiveCommand& command, const std::string& what, unsigned round) {
  if (::isatty(STDERR_FILENO) != 0) {
    fmt::print(stderr, "\r\033[K");
    if (!what.empty())
      fmt::print(stderr, "{}: round {} of {}", what, round + 1, command.experiment.rounds);
  } else if (round == 0 && !what.empty() && (command.json || command.csv)) {
    fmt::print(stderr, "{}\n", what);
  }
}

void run_workload(const LiveCommand& command, const Workload& workload, const std::string& place,
                  const Interrupt& interrupt, Results& results) {
  Experiment experiment = command.experiment;
  for (const Setting& setting : command.sweep.settings(workload, experiment, interrupt)) {
    experiment.parameters = setting.parameters;
    Comparison comparison;
    comparison.point = setting.point;
    try {
      const auto progress = [&](unsigned round) {
        show_progress(command, place + comparison.title(), round);
      };
      compare(workload, experiment, interrupt, progress, comparison);
    } catch (const Interrupted&) {
      results.interrupted = true;
    }
    show_progress(command, "", 0);
    if (!comparison.series.empty()) {
      if (!command.json && !command.csv) print_comparison(comparison, command.decisions);
      static_cast<void>(std::fflush(stdout));
      results.comparisons.push_back(std::move(comparison));
    }
    if (results.interrupted) throw Interrupted{};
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
  const Interrupt interrupt;
  raise_descriptor_limit();
  if (!command.output.empty()) check_writable(command.output);
  const std::vector<Workload> chosen = choose_workloads(command);
  Results results{false, false, describe_machine(), command.experiment.timing, {}};
  std::exception_ptr failure;
  try {
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      run_workload(command, chosen[i], fmt::format("[{}/{}] ", i + 1, chosen.size()), interrupt,
                   results);
    }
  } catch (const Interrupted&) {
    fmt::print(stderr, "Interrupted; the rounds that finished are kept.\n");
    failure = std::make_exception_ptr(CLI::RuntimeError{interrupted_status});
  } catch (const std::exception&) {
    if (results.comparisons.empty()) throw;
    failure = std::current_exception();
  }
  results.interrupted = failure != nullptr;

  if (command.json) fmt::print("{}", to_text(to_json(results)));
  if (command.csv) fmt::print("{}", to_csv(results));
  if (!command.json && !command.csv) print_legend();
  if (command.verdict) print_verdict(results);
  if (!command.output.empty() && !results.comparisons.empty()) {
    write_file(command.output,
               command.output.ends_with(".csv") ? to_csv(results) : to_text(to_json(results)));
  }
  if (failure) std::rethrow_exception(failure);
}

void save_trace(const std::filesystem::path& directory, const Comparison& comparison,
                const Series& series, const std::string& json) {
  std::string name = comparison.title() + "-" + series.name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '-');
  write_file(directory / (name + ".trace.json"), json);
}

void add_peer_flag(CLI::App& command, std::vector<Peer>& chosen) {
  const auto add = [&chosen](const std::string& given) {
    for (const Peer& peer :
         given == "all" ? peers() : std::span{&find_named(peers(), "peer", given), 1}) {
      if (std::ranges::count(chosen, peer.name, &Peer::name) == 0) chosen.push_back(peer);
    }
  };
  add_parsed(command, "--peer", "NAME|all",
             "Another runtime, as `list` names them. May be repeated", add)
      ->take_all();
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
  add_peer_flag(command, experiment.peers);
  add_machine_flags(command, experiment.options);
  add_parameter_flags(command, experiment.parameters);
  add_parameter_flag(command, experiment.parameters, "rate", "RATE",
                     "Offer this many requests a second in an open loop, such as 50k");
  add_parsed(command, "--sweep", "NAME[=VALUE,...]", "Run at each value of one of those parameters",
             [state](const std::string& given) { state->sweep = Sweep{given}; });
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
  add_parsed(command, "--trace", "DIRECTORY",
             "Also trace each policy, for Perfetto and the report's timeline",
             [state](const std::string& directory) {
               std::filesystem::create_directories(directory);
               state->experiment.on_trace = std::bind_front(save_trace, directory);
             });
  command.add_flag("--decisions", state->decisions, "Show which rule placed each wakeup");
  CLI::Option* json = command.add_flag("--json", state->json, "Print every round as JSON");
  command.add_flag("--csv", state->csv, "Print every round as CSV")->excludes(json);
  command
      .add_option("-o,--output", state->output,
                  "Also save the rounds: as CSV in a .csv, else as JSON")
      ->type_name("FILE");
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
}

void give_verdict() {
  LiveCommand command;
  command.workloads = {"warm", "visitors", "hog", "skew", "compute", "erratic", "tcp-rr"};
  command.experiment.rounds = 11;
  command.experiment.timing = {20ms, 60ms};
  for (const char* name : {"default", "previous-first", "never-migrate"}) {
    command.experiment.policies.push_back(hearth::Policy::parse(name));
  }
  command.verdict = true;
  execute_live(command);
  fmt::print("\n`hearth-bench --help` has more.\n");
}

}  // namespace bench
