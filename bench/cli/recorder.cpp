#include "cli/recorder.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <fstream>
#include <thread>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/result_files.hpp"
#include "live/conditions.hpp"
#include "live/stage.hpp"
#include "report/text.hpp"

namespace bench {
namespace {

std::map<std::string, std::string> describe_machine() {
  utsname system{};
  ::uname(&system);
  std::map<std::string, std::string> machine{
      {"kernel", fmt::format("{} {}, {}", +system.sysname, +system.release, +system.machine)},
      {"hardware_threads", std::to_string(std::thread::hardware_concurrency())},
      {"compiler", HEARTH_COMPILER},
      {"hearth", HEARTH_VERSION},
      {"date", fmt::format("{:%F %R} UTC", fmt::gmtime(std::time(nullptr)))}};
  std::ifstream processors{"/proc/cpuinfo"};
  for (std::string line; std::getline(processors, line);) {
    if (line.starts_with("model name")) machine["cpu"] = line.substr(line.find(':') + 2);
  }
  return machine;
}

}  // namespace

void Destination::add_flags(CLI::App& command) {
  command.add_flag("--decisions", decisions, "Show which rule placed each wakeup");
  CLI::Option* as_json = command.add_flag("--json", json, "Print every round as JSON");
  command.add_flag("--csv", csv, "Print every round as CSV")->excludes(as_json);
  command.add_option("-o,--output", file, "Also save the rounds: as CSV in a .csv, else as JSON")
      ->type_name("FILE");
}

void Schedule::add_flags(CLI::App& command) {
  const CLI::Range sensible{1U, 10'000U};
  command.add_option("--rounds", rounds, fmt::format("Rounds [{}]", rounds))->check(sensible);
  add_value(command, "--target", "FIGURE/RIVAL>=RATIO",
            "Such as 'p99/threads<=1.2'. Rounds are added until it is decided. May be repeated",
            targets, [](const std::string& given) { return Target{given}; });
  command.add_option("--most-rounds", most_rounds, "The limit on that [48]")->check(sensible);
}

bool Schedule::wants_more(unsigned finished, const Comparison& comparison) const {
  const auto is_open = [&](const Target& target) {
    return target.outcome(comparison) == Target::not_shown &&
           !comparison.skipped.contains(target.rival);
  };
  const bool is_undecided = std::ranges::count_if(targets, is_open) != 0 ||
                            (is_answered != nullptr && !is_answered(comparison));
  const bool is_a_look = finished % rounds == 0 && std::has_single_bit(finished / rounds);
  return finished < rounds || (finished < most_rounds && (is_undecided || !is_a_look));
}

Recorder::Recorder(Destination destination, Timing timing, Schedule schedule)
    : destination_{std::move(destination)},
      schedule_{std::move(schedule)},
      results_{false, false, describe_machine(), timing, {}} {
  raise_descriptor_limit();
  if (!destination_.file.empty()) check_writable(destination_.file);
}

void Recorder::run(std::size_t steps, const std::function<void(std::size_t)>& step,
                   const std::function<void(const Results&)>& conclude) {
  std::exception_ptr failure;
  try {
    for (std::size_t i = 0; i < steps; ++i) {
      if (steps > 1) place_ = fmt::format("[{}/{}] ", i + 1, steps);
      step(i);
    }
  } catch (const Interrupted&) {
    fmt::print(stderr, "Interrupted{}.\n",
               results_.comparisons.empty() ? "" : "; the rounds that finished are kept");
    failure = std::make_exception_ptr(CLI::RuntimeError{interrupted_status});
  } catch (const std::exception&) {
    if (results_.comparisons.empty()) throw;
    failure = std::current_exception();
  }
  results_.interrupted = failure != nullptr;

  for (const Comparison& comparison : results_.comparisons) {
    if (destination_.is_text() || comparison.warnings.empty()) continue;
    fmt::print(stderr, "On {}:\n", printable(comparison.title()));
    print_warnings(comparison, stderr);
  }
  if (destination_.json) fmt::print("{}", to_json(results_));
  if (destination_.csv) fmt::print("{}", to_csv(results_));
  if (destination_.is_text()) conclude(results_);
  if (const std::string& file = destination_.file; !file.empty() && !results_.comparisons.empty()) {
    write_file(file, file.ends_with(".csv") ? to_csv(results_) : to_json(results_));
  }
  if (failure) std::rethrow_exception(failure);
}

void Recorder::measure(Match match) {
  const Surroundings surroundings;
  const Instant began = Clock::now();
  Comparison& comparison = match.result;
  for (const Target& target : schedule_.targets) comparison.targets.push_back(target.text);
  std::exception_ptr failure;
  try {
    match.hold(interrupt, [&](unsigned finished) {
      const bool goes_on = finished == 0 || (Clock::now() - began < schedule_.time &&
                                             schedule_.wants_more(finished, comparison));
      if (goes_on) show_progress(place_ + printable(comparison.title()), finished);
      return goes_on;
    });
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  show_progress("", 0);
  if (!comparison.series.empty()) {
    for (const auto& more : {warnings_about(surroundings.so_far(), comparison.shape.workers),
                             shortfalls_in(comparison, results_.timing.measured)}) {
      comparison.warnings.insert(comparison.warnings.end(), more.begin(), more.end());
    }
    if (destination_.is_text()) {
      print_heading(comparison);
      destination_.brief ? print_table(figures_table(comparison))
                         : print_comparison(comparison, destination_.decisions);
      print_warnings(comparison, stdout);
    }
    static_cast<void>(std::fflush(stdout));
    results_.comparisons.push_back(std::move(comparison));
  }
  if (failure) std::rethrow_exception(failure);
}

// A terminal gets a line that is rewritten. A log gets one for each comparison, if the results are
// not going there as they come.
void Recorder::show_progress(const std::string& what, unsigned round) const {
  if (::isatty(STDERR_FILENO) != 0) {
    fmt::print(stderr, "\r\033[K");
    const bool has_extra = round >= schedule_.rounds || schedule_.is_answered != nullptr;
    if (what.empty()) return;
    fmt::print(stderr, "{}: round {} of {}{}", what, round + 1, has_extra ? "at most " : "",
               has_extra ? schedule_.most_rounds : schedule_.rounds);
  } else if (round == 0 && !what.empty() && !destination_.is_text()) {
    fmt::print(stderr, "{}\n", what);
  }
}

}  // namespace bench
