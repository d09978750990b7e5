#include "observe/metrics.hpp"

#include <pthread.h>

#include <array>
#include <charconv>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "os/at_load.hpp"
#include "text/text.hpp"

namespace hearth::detail {
namespace {

struct MetricSources {
  std::mutex mutex;
  std::mutex links;  // held across fork(), and with `mutex` while the list changes
  List<MetricSource, OwnLink> all;
};

static_assert(std::is_trivially_destructible_v<MetricSources>, "it must outlast every static");

MetricSources& metric_sources() noexcept {
  static constinit MetricSources sources;
  return sources;
}

// A fork waits for the links, so that the child finds the list whole. It must not wait for a
// report, which allocates, since the fork may hold the allocator's locks by then.
HEARTH_AT_LOAD void hold_links_across_fork() noexcept {
  ::pthread_atfork([] { metric_sources().links.lock(); }, [] { metric_sources().links.unlock(); },
                   [] {
                     metric_sources().links.unlock();
                     std::construct_at(&metric_sources().mutex);
                   });
}

// The format has no escape for other controls or for malformed UTF-8, so those are spelt out.
void append_label_value(std::string& out, std::string_view value) {
  for (std::array<char, 4> room{}; !value.empty();) {
    const std::string_view next = text::take_escaped(value, room);
    if (next == R"(\x0a)") {
      out += R"(\n)";
    } else {
      out.append(next.starts_with(R"(\x)") ? "\\" : "").append(next);
    }
  }
}

void append_sample_value(std::string& out, double value) {
  std::array<char, 400> room{};  // enough for any double
  char* const first = room.data();
  out.append(first, std::to_chars(first, first + room.size(), value, std::chars_format::fixed).ptr);
}

}  // namespace

void Samples::add(const Metric& metric, std::initializer_list<Label> labels, double value) {
  std::string written;
  for (const Label& label : labels) {
    written.append(written.empty() ? "{" : ",").append(label.name).append("=\"");
    append_label_value(written, label.value);
    written += '"';
  }
  if (!written.empty()) written += '}';
  families_.try_emplace(metric.name, Family{metric, {}}).first->second.series[written] += value;
}

void check_label(const char* setting, std::string_view value) {
  constexpr std::size_t longest = 256;
  if (!value.empty() && value.size() <= longest) return;
  throw std::invalid_argument{std::string{"hearth: "} + setting + " has " +
                              std::to_string(value.size()) + " bytes; choose from 1 to " +
                              std::to_string(longest)};
}

std::string Samples::text() const {
  std::string out;
  for (const auto& [short_name, family] : families_) {
    const std::string name = std::string{"hearth_"}.append(short_name);
    out.append("# HELP ").append(name).append(" ").append(family.metric.help);
    out.append("\n# TYPE ").append(name);
    out += family.metric.type == Metric::counter ? " counter\n" : " gauge\n";
    for (const auto& [labels, value] : family.series) {
      append_sample_value(out.append(name).append(labels).append(" "), value);
      out += '\n';
    }
  }
  return out;
}

MetricSource::MetricSource(std::function<void(Samples&)> report) : report_{std::move(report)} {
  MetricSources& sources = metric_sources();
  const std::scoped_lock lock{sources.mutex, sources.links};
  sources.all.push_back(*this);
}

MetricSource::~MetricSource() {
  MetricSources& sources = metric_sources();
  const std::scoped_lock lock{sources.mutex, sources.links};
  sources.all.remove(*this);
}

void MetricSource::report_all(Samples& samples) {
  MetricSources& sources = metric_sources();
  const std::lock_guard lock{sources.mutex};
  for (const MetricSource* each = sources.all.front(); each != nullptr; each = each->link.next)
    each->report_(samples);
}

}  // namespace hearth::detail
