// hearth-bench try: a user's own server, with and without hearth-run.
#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "common/target.hpp"
#include "live/installed.hpp"
#include "report/answers.hpp"
#include "report/prose.hpp"
#include "try/trial.hpp"

namespace bench {
namespace {

struct TryCommand {
  std::string server;
  std::string load;
  std::string title;
  std::string launcher = beside_self("hearth-run");
  std::vector<hearth::Policy> policies;
  std::vector<Entrant> rivals;
  Trial trial;
  bool is_ported = false;
  std::string rivals_load;
  Schedule schedule{6};
  Destination destination;
};

// Those on hearth come first, and then the same command on kernel threads.
std::vector<Entrant> entrants_of(const TryCommand& command) {
  const Entrant own{command.is_ported ? "hearth" : "hearth-run",
                    command.server,
                    command.load,
                    command.is_ported ? Launcher{} : Launcher{command.launcher},
                    true,
                    !command.is_ported};
  std::vector<Entrant> all;
  for (const hearth::Policy& policy : command.policies) {
    Entrant& variant = all.emplace_back(own);
    variant.name += ' ' + policy.to_string();
    variant.launcher.insert(variant.launcher.begin(), "HEARTH_POLICY=" + policy.to_string());
  }
  if (all.empty()) all.push_back(own);
  if (!command.is_ported) all.push_back({std::string{kernel_threads}, own.line, own.load});
  for (const Entrant& rival : command.rivals) {
    all.push_back(
        {rival.name, rival.line, command.rivals_load.empty() ? own.load : command.rivals_load});
  }
  for (const Entrant& entrant : all) {
    if (std::ranges::count(all, entrant.name, &Entrant::name) > 1)
      throw std::invalid_argument{"two contenders have the name " + entrant.name};
  }
  return all;
}

Comparison heading_of(const TryCommand& command) {
  const Trial& trial = command.trial;
  Comparison comparison;
  comparison.workload = command.title.empty() ? command.server : command.title;
  comparison.runtime = command.load.empty() ? fmt::format("by itself on CPUs {}",
                                                          fmt::join(trial.layout.server, ","))
                                            : trial.layout.describe();
  comparison.shape.workers = static_cast<unsigned>(trial.layout.server.size());
  return comparison;
}

// It has a round of its own, so that the measured ones have the settings that users get.
std::string statistics_of(const Entrant& entrant, const Trial& trial, const Interrupt& interrupt) {
  std::string report = trial.explain(entrant, interrupt);
  if (!report.empty()) return report;
  return "There is no report. The server starts no thread, sends its standard error elsewhere, "
         "had\n"
         "to be killed, or is one that hearth-run cannot enter, such as a statically linked one.\n";
}

void hold_trials(const TryCommand& command, const Interrupt& interrupt, const GoOn& go_on,
                 Comparison& result) {
  const Trial& trial = command.trial;
  const std::vector<Entrant> entrants = entrants_of(command);
  result = heading_of(command);
  std::vector<Contender> all;
  all.reserve(entrants.size());
  for (const Entrant& entrant : entrants) {
    const auto run = [&](unsigned /*round*/, Series& /*own*/) {
      const Trial::Outcome outcome = trial.run(entrant, interrupt);
      for (const std::string& warning : outcome.warnings) {
        if (std::ranges::count(result.warnings, warning) == 0) result.warnings.push_back(warning);
      }
      return outcome.figures;
    };
    all.push_back(
        {{.name = entrant.name, .is_peer = !entrant.is_on_hearth, .has_counters = false}, run});
  }
  // Kernel threads go first, so that a mistake in a command is not put down to hearth.
  hold_rounds(std::move(all), go_on, result,
              static_cast<std::size_t>(std::ranges::count(entrants, true, &Entrant::is_on_hearth)));
  if (!command.is_ported && !gains_on_threads(result))
    result.statistics = statistics_of(entrants.front(), trial, interrupt);
}

void conclude_trials(const Results& results) {
  for (const Comparison& comparison : results.comparisons) {
    print_paragraph("", answer_on_trying(comparison));
    if (comparison.statistics.empty()) continue;
    fmt::print("\nThis is what `hearth-run --stats` says of one more round:\n\n");
    for (const std::string& line : lines_of(comparison.statistics))
      fmt::print("  {}\n", printable(line));
  }
}

void execute_try(const TryCommand& command) {
  if (!command.is_ported && ::access(command.launcher.c_str(), X_OK) != 0)
    throw std::system_error{errno, std::generic_category(), "cannot run " + command.launcher};
  for (const std::string& text : command.schedule.targets) {
    const std::string_view word = Target{text}.metric.word;
    if ((word == "p50" && !command.trial.p50) || (word == "p99" && !command.trial.p99))
      throw std::invalid_argument{fmt::format("the target {} needs --{}", text, word)};
  }
  Recorder recorder{command.destination, {}, command.schedule};
  recorder.run(
      [&] {
        recorder.measure("", [&](Comparison& result, const GoOn& go_on) {
          hold_trials(command, recorder.interrupt, go_on, result);
        });
      },
      command.is_ported ? print_conclusion : conclude_trials);
}

std::string command_in(const std::string& given) {
  if (hearth::detail::text::trim(given).empty()) throw std::invalid_argument{"it is empty"};
  return given;
}

Entrant rival_in(const std::string& given) {
  const std::size_t equals = given.find('=');
  if (equals == 0 || equals == std::string::npos || given.find('/') < equals)
    throw std::invalid_argument{hearth::detail::text::quote(given) + " is not NAME=COMMAND"};
  return {given.substr(0, equals), command_in(given.substr(equals + 1))};
}

void add_command_flags(CLI::App& command, TryCommand& state) {
  const auto add = [&](const char* flag, const char* help, std::string& into) {
    return add_parsed(command, flag, "COMMAND", help,
                      [&into](const std::string& given) { into = command_in(given); });
  };
  add("--server", "Starts the server, or with no --load runs a program to its end", state.server)
      ->required();
  CLI::Option* load = add("--load", "Loads the server for a few seconds, and ends", state.load);
  add("--before", "Runs before each load and is not measured, such as a warm-up",
      state.trial.before)
      ->needs(load);
  add_parsed(command, "--rival", "NAME=COMMAND",
             "Another server, which runs without hearth-run. May be repeated",
             [&state](const std::string& given) { state.rivals.push_back(rival_in(given)); })
      ->take_all();
  add("--rivals-load", "Takes the place of --load for those", state.rivals_load)->needs(load);
  command.add_flag("--ported", state.is_ported,
                   "The server links hearth, so it runs as it is, beside its rivals alone");
  add_policy_flag(command, state.policies);
  add_parsed(command, "--cpus", "split|shared", "Half of the CPUs each, or all for both [shared]",
             [&state](const std::string& given) {
               using serve::Layout;
               state.trial.layout =
                   Layout::named(Layout::names.at(position_in(Layout::names, given)));
             });
}

void add_pattern_flags(CLI::App& command, Trial& trial) {
  const auto add = [&](const char* flag, const char* help, std::optional<Pattern>& into) {
    return add_parsed(command, flag, "PATTERN", help,
                      [flag, &into](const std::string& given) { into.emplace(flag, given); });
  };
  CLI::Option* rate = add("--rate", "Finds the requests a second in the load's output", trial.rate);
  add("--took", "Or the seconds that a fixed amount of work took [the load's own time]", trial.took)
      ->excludes(rate);
  add("--p50", "Finds the median latency", trial.p50);
  add("--p99", "Finds the 99th percentile", trial.p99);
  add("--longest-pause", "Finds the longest wait", trial.longest_pause);
  add("--cpu-time", "Finds the CPU time a request [that of all the server's processes]",
      trial.cpu_time);
  command.add_option("--time-unit", trial.time_unit, "Of those four, if they have none [ms]")
      ->check(CLI::IsMember({"ns", "us", "ms", "s"}));
}

}  // namespace

void add_try_command(CLI::App& app) {
  const auto state = std::make_shared<TryCommand>();
  Trial& trial = state->trial;
  CLI::App& command =
      *app.add_subcommand("try", "Compare your own server with and without hearth-run");
  command.footer(
      "bash runs each command, with {port} replaced by a free port. A pattern is a regular\n"
      "expression with parentheses round the number, and its last match counts. For example:\n\n"
      "  hearth-bench try --server './server --port {port}' \\\n"
      "    --load 'wrk -d2s http://127.0.0.1:{port}/' --rate 'Requests/sec: +([0-9.]+)'");
  add_command_flags(command, *state);
  add_pattern_flags(command, trial);
  state->schedule.add_flags(command);
  constexpr std::chrono::milliseconds least{1};
  add_duration_flag(command, "--start-limit", "For the server to listen", trial.start_limit, least);
  add_duration_flag(command, "--load-limit", "For the load to end", trial.load_limit, least);
  add_duration_flag(command, "--stop-limit", "From SIGTERM to SIGKILL", trial.stop_limit, least);
  command.add_option("--title", state->title, "Names the result [the server's command]");
  command.add_option("--launcher", state->launcher, "Another build's hearth-run")
      ->type_name("FILE");
  state->destination.add_flags(command);
  command.remove_option(command.get_option("--decisions"));
  command.callback([state] { execute_try(*state); });
}

}  // namespace bench
