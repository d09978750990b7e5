#include "cli/sweep.hpp"

#include <sstream>

#include "cli/flags.hpp"

namespace bench {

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
  Comparison::Point point = set_parameter(parameters, name_, value);
  return {parameters, std::move(point)};
}

std::vector<Setting> Sweep::settings(const Parameters& given, unsigned workers,
                                     const std::function<double()>& full_load) const {
  if (name_.empty()) return {{given, std::nullopt}};
  std::vector<Setting> all;
  if (values_.empty()) {
    const double full = full_load();
    for (const double share : {0.1, 0.25, 0.5, 0.75, 0.9, 1.1})
      all.push_back(at(given, fmt::format("{:.0f}", std::max(1.0, share * full))));
  }
  // On a small machine, neighbouring loads come to the same count.
  for (unsigned before = 0; const std::string& value : values_) {
    Setting setting = at(given, value);
    const unsigned count = Shape{setting.parameters, workers}.count(0);
    if (std::exchange(before, count) != count || name_ != "load") {
      all.push_back(std::move(setting));
    } else if (count * 100.0 == workers * setting.parameters.load.value_or(0)) {
      all.back() = std::move(setting);  // this one is exact
    }
  }
  return all;
}

}  // namespace bench
