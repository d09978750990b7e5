// The metrics of objects that belong to no runtime, which every runtime's prometheus_text() shows.
//
//     constexpr Metric refused{"admission_refused_total", Metric::counter, "Requests refused."};
//     MetricSource source_{[this](Samples& out) { out.add(refused, {{"name", name_}}, count_); }};
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <hearth/detail/list.hpp>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace hearth::detail {

// A family of series. Its texts are literals that need no escaping.
struct Metric {
  enum Type : std::uint8_t { counter, gauge };

  std::string_view name;  // without "hearth_"
  Type type;
  std::string_view help;
};

// Throws std::invalid_argument, naming `setting`, unless `value` has 1 to 256 bytes.
void check_label(const char* setting, std::string_view value);

class Samples {
 public:
  struct Label {
    std::string_view name;
    std::string_view value;  // any bytes
  };

  // Samples of one metric that have the same labels, in the same order, are summed.
  void add(const Metric& metric, std::initializer_list<Label> labels, double value);

  void add(const Metric& metric, std::initializer_list<Label> labels, std::integral auto value) {
    add(metric, labels, static_cast<double>(value));
  }

  // In Prometheus's format, sorted by name and then by labels.
  [[nodiscard]] std::string text() const;

 private:
  struct Family {
    Metric metric;
    std::map<std::string, double> series;  // by their labels, as written
  };

  std::map<std::string_view, Family> families_;
};

// Has `report` called at each scrape for as long as it lives. Make it its owner's last member: its
// destructor waits for a scrape under way. It may be static.
//
// `report` runs under a lock of the whole process, so it must not wait as a fiber does, nor make or
// destroy a source. A forked child calls it too, where a lock of its owner's may be held for ever.
class MetricSource {
 public:
  explicit MetricSource(std::function<void(Samples&)> report);
  MetricSource(const MetricSource&) = delete;
  MetricSource& operator=(const MetricSource&) = delete;
  ~MetricSource();

  static void report_all(Samples& samples);

 private:
  friend struct OwnLink;

  std::function<void(Samples&)> report_;
  ListLink<MetricSource> link;  // NOLINT(readability-identifier-naming): as OwnLink expects
};

}  // namespace hearth::detail
