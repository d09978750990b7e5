#include "report/plots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/svg.hpp"

namespace bench {
namespace {

using Anchor = Canvas::Anchor;

constexpr const char* grid_colour = "#ddd";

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

void Plotter::draw(const std::string& kind, const Chart& chart) {
  constexpr double left = 64;
  constexpr double right = 400;
  constexpr double bottom = 230;
  std::vector<double> values;
  double legend_width = 0;
  for (const Chart::Line& line : chart.lines) {
    for (const Spot& spot : line.spots) values.push_back(spot.y);
    legend_width = std::max(legend_width, width_of(line.name));
  }
  if (values.empty()) return;
  const Scale y{chart.y_kind, values, bottom, 38};
  const auto x = [&](double position) {
    return std::lerp(left, right, (position + 0.5) / static_cast<double>(chart.positions.size()));
  };
  Canvas canvas;
  for (const double tick : y.ticks()) {
    canvas.line({left, y(tick)}, {right, y(tick)}, grid_colour);
    canvas.text({left - 6, y(tick)}, chart.format(tick), Anchor::end);
  }
  for (std::size_t i = 0; i < chart.positions.size(); i += (chart.positions.size() + 7) / 8) {
    canvas.text({x(static_cast<double>(i)), bottom + 14}, chart.positions[i], Anchor::middle);
  }
  canvas.text({(left + right) / 2, bottom + 32}, chart.x_title, Anchor::middle);
  double legend_y = 44;
  for (std::size_t i = 0; i < chart.lines.size(); ++i, legend_y += 18) {
    const auto& [name, spots] = chart.lines[i];
    for (std::size_t j = 0; j < spots.size(); ++j) {
      const Spot at{x(spots[j].x), y(spots[j].y)};
      if (j != 0) canvas.line({x(spots[j - 1].x), y(spots[j - 1].y)}, at, colour_of(i), 2);
      canvas.dot(at, colour_of(i), name + ": " + chart.format(spots[j].y));
    }
    canvas.dot({right + 16, legend_y}, colour_of(i), name);
    canvas.text({right + 26, legend_y}, name);
  }
  const Spot size{std::ceil(right + 34 + legend_width), std::max(bottom + 44, legend_y)};
  into_.push_back({kind, canvas.finish(size, chart.title + note_)});
}

void Plotter::percentiles(const Comparison& comparison) {
  Chart chart{comparison.title() + ": latency",
              Scale::Kind::logarithmic,
              as_time,
              {"p50", "p90", "p99", "p99.9", "longest pause"}};
  for (const Series& series : comparison.series) {
    const Figures f = series.summary();
    double position = 0;
    for (const Duration time : {f.p50, f.p90, f.p99, f.p999, f.longest_pause}) {
      chart.add(series.name, {position++, nanos(time)});
    }
  }
  draw("latency", chart);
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
  draw("sweep-throughput", rate);
  draw("sweep-latency", latency);
}

void Plotter::ratios(std::span<const Comparison> comparisons) {
  struct Entry {
    std::string group;  // on its first row only
    std::string rival;
    Ratio ratio;
  };
  std::vector<Entry> entries;
  std::vector<double> values{1};
  std::vector<std::string> rivals;
  Spot widths{0, 0};
  for (const Comparison& comparison : comparisons) {
    std::string group = comparison.title();
    for (const Series& other : std::span{comparison.series}.subspan(1)) {
      const std::optional<Ratio> ratio = ratio_of(comparison.series.front(), other);
      if (!ratio) continue;
      const Interval range = ratio->interval.value_or(Interval{ratio->median, ratio->median});
      values.insert(values.end(), {range.low, range.high});
      widths = {std::max(widths.x, width_of(group)), std::max(widths.y, width_of(other.name))};
      entries.push_back({std::exchange(group, {}), other.name, *ratio});
      if (std::ranges::count(rivals, other.name) == 0) rivals.push_back(other.name);
    }
  }
  if (entries.empty()) return;

  constexpr double row_height = 18;
  constexpr double top = 52;
  const double left = 36 + widths.x + widths.y;
  const double right = left + 440;
  const double bottom = top + (row_height * static_cast<double>(entries.size()));
  const Scale x{Scale::Kind::logarithmic, values, left, right};
  Canvas canvas;
  for (const double tick : x.ticks()) {
    canvas.line({x(tick), top}, {x(tick), bottom}, grid_colour);
    canvas.text({x(tick), top - 12}, fmt::format("{:.4g}", tick), Anchor::middle);
  }
  canvas.line({x(1), top}, {x(1), bottom}, "#222");
  double y = top + (row_height / 2);
  for (const auto& [group, rival, ratio] : entries) {
    const auto colour =
        colour_of(1 + static_cast<std::size_t>(std::ranges::find(rivals, rival) - rivals.begin()));
    if (!group.empty()) {
      canvas.line({8, y - (row_height / 2)}, {right + 52, y - (row_height / 2)}, grid_colour);
      canvas.text({8, y}, group, Anchor::start, true);
    }
    canvas.text({left - 10, y}, rival, Anchor::end);
    if (ratio.interval)
      canvas.line({x(ratio.interval->low), y}, {x(ratio.interval->high), y}, colour, 2);
    canvas.dot({x(ratio.median), y}, colour, rival);
    canvas.text({right + 52, y}, fmt::format("{:.2f}", ratio.median), Anchor::end);
    y += row_height;
  }
  const std::string title = "How many times faster " + comparisons.front().series.front().name +
                            " was: medians, with 95% intervals" + note_;
  into_.push_back({"ratios", canvas.finish({std::ceil(right + 60), bottom + 8}, title)});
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
  double top = 32;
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
  const std::string title =
      comparison.title() + ": a colour for each fiber, and a dot where one had moved" + note_;
  into_.push_back({"timeline", canvas.finish({right + 30, top + 18}, title)});
}

// The maps share one scale, so that they can be compared. Past 64 workers, a cell holds several.
void Plotter::migrations(const Comparison& comparison) {
  constexpr double side = 128;
  constexpr double top = 62;
  const unsigned each = (comparison.shape.workers + 63) / 64;
  const unsigned cells = (comparison.shape.workers + each - 1) / each;
  std::vector<std::pair<std::string, Migrations>> maps;
  double most = 0;
  for (const Series& series : comparison.series) {
    if (series.is_peer) continue;
    Migrations& map = maps.emplace_back(series.name, Migrations{}).second;
    for (const auto& [route, count] : series.migrations) {
      most = std::max(most,
                      static_cast<double>(map[{route.first / each, route.second / each}] += count));
    }
  }
  if (most == 0) return;

  Canvas canvas;
  const double cell = side / cells;
  double left = 40;
  for (const auto& [name, map] : maps) {
    canvas.text({left, top - 24}, name);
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
    left += std::max(side, width_of(name)) + 36;
  }
  into_.push_back(
      {"migrations",
       canvas.finish({std::max(std::ceil(left), 560.0), top + side + 10},
                     comparison.title() + ": wakeups that moved, from row to column" + note_)});
}

}  // namespace bench
