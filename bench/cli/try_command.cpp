// hearth-bench try: a user's own server, with and without hearth-run.
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "live/child.hpp"
#include "report/answers.hpp"
#include "report/text.hpp"
#include "try/trial.hpp"

namespace bench {
namespace {

void conclude_trials(const Results& results) {
  for (const Comparison& comparison : results.comparisons) {
    print_paragraph("", answer_on_trying(comparison));
    if (comparison.statistics.empty()) continue;
    fmt::print("\nThis is what `hearth-run --stats` says of one more round:\n\n");
    for_each_line(std::istringstream{comparison.statistics},
                  [](const std::string& line) { fmt::print("  {}\n", printable(line)); });
  }
}

std::string command_in(const std::string& given) {
  if (hearth::detail::text::trim(given).empty()) throw std::invalid_argument{"it is empty"};
  return given;
}

Contender rival_in(const std::string& given) {
  const std::size_t equals = given.find('=');
  if (equals == 0 || equals == std::string::npos || given.find('/') < equals)
    throw std::invalid_argument{hearth::detail::text::quote(given) + " is not NAME=COMMAND"};
  return {.name = given.substr(0, equals), .command = command_in(given.substr(equals + 1))};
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

struct TryCommand {
  explicit TryCommand(CLI::App& command) {
    command.footer(
        "bash runs each command, with {port} replaced by a free port. A pattern is a regular\n"
        "expression with parentheses round the number, and its last match counts. For example:\n\n"
        "  hearth-bench try --server './server --port {port}' \\\n"
        "    --load 'wrk -d2s http://127.0.0.1:{port}/' --rate 'Requests/sec: +([0-9.]+)'");
    const auto add = [&](const char* flag, const char* help, std::string& into) {
      return add_value(command, flag, "COMMAND", help, into, command_in);
    };
    add("--server", "Starts the server, or with no --load runs a program to its end", server)
        ->required();
    CLI::Option* has_load = add("--load", "Loads the server for a few seconds, and ends", load);
    add("--before", "Runs before each load and is not measured, such as a warm-up", trial.before)
        ->needs(has_load);
    add_value(command, "--rival", "NAME=COMMAND",
              "Another server, which runs without hearth-run. May be repeated", rivals, rival_in);
    add("--rivals-load", "Takes the place of --load for those", rivals_load)->needs(has_load);
    command.add_flag("--ported", is_ported,
                     "The server links hearth, so it runs as it is, beside its rivals alone");
    add_policy_flag(command, policies);
    add_value(command, "--cpus", "split|shared", "Half of the CPUs each, or all for both [shared]",
              trial.layout, serve::Layout::named);
    add_pattern_flags(command, trial);
    schedule.add_flags(command);
    add_duration_flag(command, "--start-limit", "For the server to listen", trial.start_limit);
    add_duration_flag(command, "--load-limit", "For the load to end", trial.load_limit);
    add_duration_flag(command, "--stop-limit", "From SIGTERM to SIGKILL", trial.stop_limit);
    command.add_option("--title", title, "Names the result [the server's command]");
    command.add_option("--launcher", launcher, "Another build's hearth-run")->type_name("FILE");
    destination.add_flags(command);
    command.remove_option(command.get_option("--decisions"));
  }

  void execute() {
    if (!is_ported && ::access(launcher.c_str(), X_OK) != 0)
      throw std::system_error{errno, std::generic_category(), "cannot run " + launcher};
    if (!is_ported) trial.launcher = launcher;
    for (const Target& target : schedule.targets) {
      const std::string_view word = target.metric.word;
      if ((word == "p50" && !trial.p50) || (word == "p99" && !trial.p99))
        throw std::invalid_argument{fmt::format("the target {} needs --{}", target.text, word)};
    }
    Recorder recorder{destination, {}, schedule};
    recorder.run(
        1, [&](std::size_t /*step*/) { recorder.measure(match(recorder.interrupt)); },
        is_ported ? print_conclusion : conclude_trials);
  }

  // Those on hearth come first, and then the same command on kernel threads.
  [[nodiscard]] std::vector<Contender> contenders() const {
    const std::string own = is_ported ? "hearth" : "hearth-run";
    std::vector<Contender> all = policies;
    for (Contender& variant : all) variant.name = own + ' ' + variant.name;
    if (all.empty()) all.push_back({.name = own, .is_hearth = true, .policy = hearth::Policy{}});
    if (!is_ported) all.push_back({std::string{kernel_threads}});
    all.insert(all.end(), rivals.begin(), rivals.end());
    for (Contender& each : all) {
      if (std::ranges::count(all, each.name, &Contender::name) > 1)
        throw std::invalid_argument{"two contenders have the name " + each.name};
      const bool is_rival = !each.command.empty();
      each.load = is_rival && !rivals_load.empty() ? rivals_load : load;
      if (!is_rival) each.command = server;
    }
    return all;
  }

  [[nodiscard]] Match match(const Interrupt& interrupt) const {
    const serve::Cpus& cpus = trial.layout.server;
    const Comparison heading{title.empty() ? server : title,
                             load.empty()
                                 ? fmt::format("by itself on CPUs {}", fmt::join(cpus, ","))
                                 : trial.layout.describe(),
                             {{}, static_cast<unsigned>(cpus.size())}};
    // It has a round of its own, so that the measured ones have the settings that users get.
    const auto explain = [&](Comparison& result) {
      if (!is_ported && !gains_on_threads(result))
        result.statistics = trial.explain(contenders().front(), interrupt, result.warnings);
    };
    // Kernel threads go first, so that a mistake in a command is not put down to hearth.
    return {.result = heading,
            .contenders = contenders(),
            .run = [&](const Turn& turn) { return trial.run(turn, interrupt); },
            .conclude = explain,
            .first = std::max<std::size_t>(policies.size(), 1)};
  }

  std::string server;
  std::string load;
  std::string rivals_load;
  std::string title;
  std::string launcher = beside_self("hearth-run");
  std::vector<Contender> policies;
  std::vector<Contender> rivals;
  Trial trial;
  bool is_ported = false;
  Schedule schedule{6};
  Destination destination;
};

}  // namespace

void add_try_command(CLI::App& app) {
  add_command<TryCommand>(app, "try", "Compare your own server with and without hearth-run");
}

}  // namespace bench
