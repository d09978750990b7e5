#include "cli/sweep.hpp"

#include <fmt/format.h>

#include <sstream>

#include "cli/flags.hpp"

namespace bench {
namespace {

double closed_loop_rate(const Workload& workload, Experiment experiment,
                        const Interrupt& interrupt) {
  experiment.parameters.rate.reset();
  experiment.policies.resize(1);
  experiment.peers.clear();
  experiment.on_trace = nullptr;
  Comparison probe;
  compare(workload, experiment, interrupt, [](unsigned rounds) { return rounds < 3; }, probe);
  return probe.series.front().summary().throughput;
}

}  // namespace

Sweep::Sweep(const std::string& text) : name_{text.substr(0, text.find('='))} {
  const std::map<std::string, std::string> usual{{"handlers", "1,2,8,64"},
                                                 {"hogs", "0,1,2,4"},
                                                 {"load", "25,50,75,100,125,150,175,200"},
                                                 {"state", "16KiB,64KiB,256KiB,1MiB"},
                                                 {"think", "5us,20us,100us,500us"},
                                                 {"rate", ""}};
  if (!usual.contains(name_)) {
    throw std::invalid_argument{
        "choose handlers, hogs, load, state, think or rate, as in think=5us,50us"};
  }
  if (name_ == "rate" && text == name_) return;
  std::istringstream list{(text == name_ ? usual.at(name_) : text.substr(name_.size() + 1)) + ","};
  for (std::string value; std::getline(list, value, ',');) {
    static_cast<void>(at({}, value));
    values_.push_back(value);
  }
}

Setting Sweep::at(Parameters parameters, const std::string& value) const {
  if (name_ == "load") parameters.handlers.reset();
  std::optional<Comparison::Point> point = set_parameter(parameters, name_, value);
  return {parameters, std::move(point)};
}

void Sweep::check(const Workload& workload, Shape shape) const {
  if (name_ == "rate") shape.parameters.rate = 1;
  if (values_.empty()) static_cast<void>(workload.job(shape));
  for (const std::string& value : values_) {
    shape.parameters = at(shape.parameters, value).parameters;
    shape.state = shape.parameters.state.value_or(shape.state);
    static_cast<void>(workload.job(shape));
  }
}

std::vector<Setting> Sweep::settings(const Workload& workload, const Experiment& experiment,
                                     const Interrupt& interrupt) const {
  if (name_.empty()) return {{experiment.parameters, std::nullopt}};
  std::vector<Setting> all;
  if (values_.empty()) {
    const double full = closed_loop_rate(workload, experiment, interrupt);
    for (const double share : {0.1, 0.25, 0.5, 0.75, 0.9, 1.1}) {
      all.push_back(at(experiment.parameters, fmt::format("{:.0f}", std::max(1.0, share * full))));
    }
    return all;
  }
  // On a small machine, neighbouring loads come to the same count.
  Shape shape = calibrate(experiment);
  std::pair<unsigned, std::size_t> before;
  for (const std::string& value : values_) {
    Setting setting = at(experiment.parameters, value);
    shape.parameters = setting.parameters;
    const Job job = workload.job(shape);
    const std::pair size{job.count, job.handlers.size()};
    if (std::exchange(before, size) != size || name_ != "load") {
      all.push_back(std::move(setting));
    } else if (shape.count(0) * 100.0 == shape.workers * setting.parameters.load.value_or(0)) {
      all.back() = std::move(setting);  // this one is exact
    }
  }
  return all;
}

}  // namespace bench
