// hearth-bench run and compare: workloads in one process.
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "common/results.hpp"
#include "live/comparison.hpp"

namespace bench {
namespace {

struct Setting {
  Parameters parameters;
  std::optional<Comparison::Point> point;
};

// The points at which one workload is run.
class Sweep {
 public:
  // Just the parameters as given.
  Sweep() = default;

  // "NAME=VALUE,VALUE", or a name alone for its usual values. Throws std::invalid_argument.
  explicit Sweep(const std::string& text) : name_{text.substr(0, text.find('='))} {
    const std::map<std::string, std::string> usual{{"handlers", "1,2,8,64"},
                                                   {"hogs", "0,1,2,4"},
                                                   {"state", "16KiB,64KiB,256KiB,1MiB"},
                                                   {"think", "5us,20us,100us,500us"},
                                                   {"rate", ""}};
    if (!usual.contains(name_)) {
      throw std::invalid_argument{
          "choose handlers, hogs, state, think or rate, as in think=5us,50us"};
    }
    if (name_ == "rate" && text == name_) return;
    std::istringstream list{(text == name_ ? usual.at(name_) : text.substr(name_.size() + 1)) +
                            ","};
    for (std::string value; std::getline(list, value, ',');) {
      static_cast<void>(at({}, value));
      values_.push_back(value);
    }
  }

  // The usual rates are shares of `full_load`, which is called only for those.
  [[nodiscard]] std::vector<Setting> settings(const Parameters& given,
                                              const std::function<double()>& full_load) const {
    if (name_.empty()) return {{given, std::nullopt}};
    std::vector<Setting> all;
    if (values_.empty()) {
      const double full = full_load();
      for (const double share : {0.1, 0.25, 0.5, 0.75, 0.9, 1.1})
        all.push_back(at(given, fmt::format("{:.0f}", std::max(1.0, share * full))));
    }
    for (const std::string& value : values_) all.push_back(at(given, value));
    return all;
  }

 private:
  [[nodiscard]] Setting at(Parameters parameters, const std::string& value) const {
    Comparison::Point point = set_parameter(parameters, name_, value);
    return {parameters, std::move(point)};
  }

  std::string name_;
  std::vector<std::string> values_;
};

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
              "Run at each value of one of those parameters, except load", sweep,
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
    std::vector<Workload> known{workloads().begin(), workloads().end()};
    std::erase_if(known, [](const Workload& each) { return each.runs != Workload::Runs::both; });
    std::vector<Workload> wanted = names.empty() ? known : std::vector<Workload>{};
    for (const std::string& name : names) {
      wanted.push_back(find_named(workloads(), "workload", name));
      if (wanted.back().runs != Workload::Runs::both)
        throw std::invalid_argument{name + " runs only in `hearth-bench simulate`"};
    }
    std::vector<Workload> chosen;
    for (const Workload& workload : wanted) {
      try {
        for (const Setting& setting : sweep.settings(experiment.parameters, [] { return 1; }))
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
    for (const Setting& setting : sweep.settings(experiment.parameters, closed_loop)) {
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
};

}  // namespace

void add_live_commands(CLI::App& app) {
  add_command<LiveCommand>(app, "run", "Run workloads under one policy", 5U);
  add_command<LiveCommand>(
      app, "compare", "Run workloads under every named policy, or beside peers, interleaved", 11U);
}

}  // namespace bench
