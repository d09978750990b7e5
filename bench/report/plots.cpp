#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/page.hpp"
#include "report/svg.hpp"
#include "report/text.hpp"

namespace bench {
namespace {

using Anchor = Canvas::Anchor;

constexpr const char* grid_colour = "#ddd";
constexpr double plot_width = 380;  // so that its text can still be read on a phone

std::string as_time(double value) { return format_duration(from_nanos(value)); }

double width_of(std::string_view label) {
  return 6.8 * static_cast<double>(std::min<std::size_t>(label.size(), 60));
}

}  // namespace

// Lines over labelled positions.
struct Plotter::Chart {
  struct Line {
    std::string name;
    std::vector<Spot> spots;
  };

  void add(const std::string& name, Spot spot) {
    auto line = std::ranges::find(lines, name, &Line::name);
    if (line == lines.end()) line = lines.insert(line, {name, {}});
    if (spot.y > 0 || y_kind == Scale::Kind::linear) line->spots.push_back(spot);
  }

  std::string title;
  Scale::Kind y_kind;
  std::string (*format)(double);
  std::vector<std::string> positions;  // evenly spaced; a spot's x is an index into them
  std::string x_title{};
  std::vector<Line> lines{};
};

void Plotter::draw(const std::string& kind, const Chart& chart, std::string caption) {
  constexpr double left = 60;
  constexpr double right = plot_width - 8;
  constexpr double bottom = 190;
  std::vector<double> values;
  for (const Chart::Line& line : chart.lines) {
    for (const Spot& spot : line.spots) values.push_back(spot.y);
  }
  if (values.empty()) return;
  const Scale y{chart.y_kind, values, bottom, 8};
  const auto x = [&](double position) {
    return std::lerp(left, right, (position + 0.5) / static_cast<double>(chart.positions.size()));
  };
  Canvas canvas;
  for (const double tick : y.ticks()) {
    canvas.line({left, y(tick)}, {right, y(tick)}, grid_colour);
    canvas.text({left - 6, y(tick)}, chart.format(tick), Anchor::end);
  }
  for (std::size_t i = 0; i < chart.positions.size(); i += (chart.positions.size() + 5) / 6) {
    canvas.text({x(static_cast<double>(i)), bottom + 14}, chart.positions[i], Anchor::middle);
  }
  canvas.text({(left + right) / 2, bottom + 32}, chart.x_title, Anchor::middle);
  double legend_y = bottom + (chart.x_title.empty() ? 38 : 54);
  for (std::size_t i = 0; i < chart.lines.size(); ++i, legend_y += 18) {
    const auto& [name, spots] = chart.lines[i];
    for (std::size_t j = 0; j < spots.size(); ++j) {
      const Spot at{x(spots[j].x), y(spots[j].y)};
      if (j != 0) canvas.line({x(spots[j - 1].x), y(spots[j - 1].y)}, at, colour_of(i), 2);
      canvas.dot(at, colour_of(i), name + ": " + chart.format(spots[j].y));
    }
    canvas.dot({left, legend_y}, colour_of(i), name);
    canvas.text({left + 10, legend_y}, name);
  }
  into_.push_back(
      {kind, canvas.finish({plot_width, legend_y}, chart.title + note_), std::move(caption)});
}

void Plotter::percentiles(const Comparison& comparison) {
  Chart chart{comparison.title() + ": latency",
              Scale::Kind::logarithmic,
              as_time,
              {"p50", "p90", "p99", "p99.9", "pause"}};
  for (const Series& series : comparison.series) {
    const Figures f = series.summary();
    double position = 0;
    for (const Duration time : {f.p50, f.p90, f.p99, f.p999, f.longest_pause}) {
      chart.add(series.name, {position++, nanos(time)});
    }
  }
  draw("latency", chart,
       "The time within which half of the requests were answered (p50), nine tenths, and so on, "
       "and the longest pause that any client saw. Lower is better.");
}

void Plotter::sweep(std::span<const Comparison> points) {
  Chart rate{points.front().workload + ": requests a second", Scale::Kind::linear, format_rate, {}};
  Chart latency{points.front().workload + ": p99 latency", Scale::Kind::logarithmic, as_time, {}};
  for (const Comparison& comparison : points) {
    if (!comparison.point) continue;
    const auto position = static_cast<double>(rate.positions.size());
    const auto& [parameter, value, label] = *comparison.point;
    rate.positions.push_back(label.substr(label.find(' ') + 1));
    rate.x_title = parameter == "rate" ? "offered load" : parameter;
    for (const Series& series : comparison.series) {
      const Figures figures = series.summary();
      rate.add(series.name, {position, figures.throughput});
      latency.add(series.name, {position, nanos(figures.p99)});
    }
  }
  latency.positions = rate.positions;
  latency.x_title = rate.x_title;
  draw("sweep-throughput", rate,
       "Requests answered at each setting of " + rate.x_title + ". Higher is better.");
  draw("sweep-latency", latency,
       "The time within which 99 requests in 100 were answered at each. Lower is better.");
}

void Plotter::ratios(std::span<const Comparison> comparisons, const Metric& metric) {
  struct Entry {
    std::string group;  // on its first row only
    std::string rival;
    Ratio ratio;
  };
  std::vector<Entry> entries;
  std::vector<double> values{1};
  double left = 0;
  for (const Comparison& comparison : comparisons) {
    std::string group = comparison.title();
    for (const Series& other : std::span{comparison.series}.subspan(1)) {
      const std::optional<Ratio> ratio = ratio_of(comparison.series.front(), other, metric);
      if (!ratio) continue;
      const Interval range = ratio->interval.value_or(Interval{ratio->median, ratio->median});
      values.insert(values.end(), {range.low, range.high});
      left = std::max(left, 26 + width_of(other.name));
      entries.push_back({std::exchange(group, {}), other.name, *ratio});
    }
  }
  if (entries.empty()) return;

  constexpr double row = 18;
  const double width = std::ceil(std::max(plot_width, left + 210));
  const Scale x{Scale::Kind::logarithmic, values, left, width - 48};
  Canvas canvas;
  for (const double tick : x.ticks())
    canvas.text({x(tick), 6}, fmt::format("{:.4g}", tick), Anchor::middle);
  double y = 6;
  for (const auto& [group, rival, ratio] : entries) {
    for (const std::string& line : wrapped(group, static_cast<std::size_t>(width / 7)))
      canvas.text({8, y += row}, line);
    y += row;
    for (const double tick : x.ticks())
      canvas.line({x(tick), y - (row / 2)}, {x(tick), y + (row / 2)}, grid_colour);
    canvas.line({x(1), y - (row / 2)}, {x(1), y + (row / 2)}, "#222");
    constexpr std::array colours{"#0072b2", "#d55e00", "#222", "#999"};  // by outcome
    const char* colour = colours[static_cast<std::size_t>(ratio.outcome())];
    canvas.text({left - 10, y}, rival, Anchor::end);
    const Interval range = ratio.interval.value_or(Interval{ratio.median, ratio.median});
    canvas.line({x(range.low), y}, {x(range.high), y}, colour, 2);
    canvas.dot({x(ratio.median), y}, colour, name_of(ratio.outcome()));
    canvas.text({width - 4, y}, fmt::format("{:.2f}", ratio.median), Anchor::end);
  }
  const std::string& first = comparisons.front().series.front().name;
  const std::string title = fmt::format("{} over each rival: {}{}", first, metric.name, note_);
  const std::string reading =
      metric.key == throughput_metric.key
          ? "How many times faster " + first + " was than each rival"
          : fmt::format("Its {} as a multiple of each rival's", metric.name);
  into_.push_back(
      {metric.key == throughput_metric.key ? "ratios" : fmt::format("ratios-{}", metric.key),
       canvas.finish({width, y + row}, title),
       reading + ", with its 95% interval if it has one. Blue is better, orange worse, black "
                 "within 5%, and grey undecided."});
}

void Plotter::timelines(const Comparison& comparison) {
  const auto has_timeline = [](const Series& series) { return !series.timeline.empty(); };
  if (std::ranges::none_of(comparison.series, has_timeline)) return;
  constexpr double left = 80;
  constexpr double right = 860;
  constexpr double lane = 24;
  const auto x = [](Duration time) {
    return std::lerp(left, right, nanos(time) / nanos(timeline_length));
  };
  const unsigned lanes = std::min(comparison.shape.workers, timeline_workers);
  Canvas canvas;
  double top = 0;
  for (const Series& series : comparison.series) {
    if (!has_timeline(series)) continue;
    const auto moves = std::ranges::count(series.timeline, true, &Slice::moved);
    canvas.text({8, top + 8}, fmt::format("{}: {} runs, {} after a move", series.name,
                                          series.timeline.size(), moves));
    top += 22;
    for (unsigned w = 0; w < lanes; ++w)
      canvas.text({left - 6, top + (lane * w) + 9}, fmt::format("worker {}", w), Anchor::end);
    std::map<std::uint64_t, std::size_t> colours;
    for (const Slice& slice : series.timeline) colours[slice.fiber] = 0;
    for (std::size_t next = 0; auto& [fiber, colour] : colours) colour = next++;
    for (const Slice& slice : series.timeline) {
      const Spot corner{x(slice.begin), top + (lane * slice.worker)};
      canvas.box(
          corner, {std::max(x(slice.end) - corner.x - 0.6, 0.3), 18},
          colour_of(colours[slice.fiber]),
          fmt::format("fiber {}: {}", slice.fiber, format_duration(slice.end - slice.begin)));
      if (slice.moved) canvas.dot({corner.x, corner.y + 9}, "#000", "moved here");
    }
    top += (lane * lanes) + 4;
  }
  for (int step = 0; step <= 5; ++step) {
    const Duration time = timeline_length * step / 5;
    canvas.text({x(time), top + 4}, format_duration(time), Anchor::middle);
  }
  into_.push_back(
      {"timeline",
       canvas.finish({right + 30, top + 18}, comparison.title() + ": runs on each worker" + note_),
       "Half a millisecond of a trace, with a colour for each fiber, and a dot where one had just "
       "moved. Few dots mean warm caches."});
}

// The maps share one scale, so that they can be compared. Past 64 workers, a cell holds several.
void Plotter::migrations(const Comparison& comparison) {
  constexpr double side = 128;
  const unsigned each = (comparison.shape.workers + 63) / 64;
  const unsigned cells = (comparison.shape.workers + each - 1) / each;
  std::vector<std::pair<std::string, Migrations>> maps;
  double most = 0;
  for (const Series& series : comparison.series) {
    if (!series.has_counters) continue;
    Migrations& map = maps.emplace_back(series.name, Migrations{}).second;
    for (const auto& [route, count] : series.migrations) {
      most = std::max(most,
                      static_cast<double>(map[{route.first / each, route.second / each}] += count));
    }
  }
  if (most == 0) return;

  Canvas canvas;
  const double cell = side / cells;
  double top = 0;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const auto& [name, map] = maps[i];
    const double left = i % 2 == 0 ? 32 : 32 + (plot_width / 2);
    if (i % 2 == 0) top += i == 0 ? 32 : side + 48;
    canvas.text({left + (side / 2), top - 24}, name, Anchor::middle);
    canvas.box({left, top}, {side, side}, "#f2f2f2", "no moves");
    for (const auto& [route, count] : map) {
      const double heat = std::sqrt(static_cast<double>(count) / most);
      const Spot corner{left + (cell * route.second), top + (cell * route.first)};
      canvas.box(corner, {cell, cell}, fmt::format("hsl(24,90%,{:.0f}%)", 93 - (38 * heat)),
                 fmt::format("from {} to {}: {}", route.first * each, route.second * each, count));
      if (cells > 3) continue;
      canvas.text({corner.x + (cell / 2), corner.y + (cell / 2)},
                  format_rate(static_cast<double>(count)), Anchor::middle);
    }
    for (const unsigned end : {0U, cells - 1}) {
      const double middle = cell * (end + 0.5);
      canvas.text({left + middle, top - 8}, std::to_string(end * each), Anchor::middle);
      canvas.text({left - 4, top + middle}, std::to_string(end * each), Anchor::end);
    }
  }
  into_.push_back(
      {"migrations",
       canvas.finish({plot_width, top + side + 10}, comparison.title() + ": moves" + note_),
       "Wakeups that moved, from row to column, by the workers' numbers. Darker is more, on one "
       "scale for all."});
}

}  // namespace bench
