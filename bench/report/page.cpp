#include "report/page.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/svg.hpp"
#include "report/tables.hpp"

namespace bench {
namespace {

constexpr std::string_view page_head = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>hearth-bench</title>
<style>
body { font: 15px/1.45 sans-serif; color: #222; background: #fff; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 3rem; border-bottom: 2px solid #d55e00 }
h3 { margin: 2.2rem 0 0 }
p { color: #555; margin: .3rem 0 }
div { overflow-x: auto }
table { border-collapse: collapse; margin: .8rem 0; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
svg { max-width: 100%; height: auto; margin: .4rem .8rem .4rem 0; vertical-align: top }
</style>
<h1>hearth-bench</h1>
<p>Figures are medians of interleaved rounds. A ratio is the median of the rounds' paired ratios, and
an interval that holds 1 shows no difference.</p>
)";

class Writer {
 public:
  void add(const ResultFile& file) {
    const Results& results = file.results;
    const std::string note = results.simulated ? " (simulated)" : "";
    element("h2", file.name + note);
    std::string facts =
        fmt::format("rounds of {} after a warm-up of {}", format_duration(results.timing.measured),
                    format_duration(results.timing.warm_up));
    for (const auto& [name, value] : results.machine) facts += fmt::format("; {}: {}", name, value);
    element("p", facts);
    if (results.interrupted)
      element("p", "The run was interrupted. These are the rounds that finished.");

    Plotter plotter{page.plots, note};
    plotter.ratios(results.comparisons);
    for (std::span rest{results.comparisons}; !rest.empty();) {
      const auto end = std::ranges::find_if(rest.subspan(1), [&](const Comparison& next) {
        return !next.point || next.workload != rest.front().workload;
      });
      const auto points = static_cast<std::size_t>(end - rest.begin());
      if (points > 1) plotter.sweep(rest.first(points));
      rest = rest.subspan(points);
    }
    show_plots();
    for (const Comparison& comparison : results.comparisons) {
      add(comparison, note);
      plotter.percentiles(comparison);
      plotter.migrations(comparison);
      plotter.timelines(comparison);
      show_plots();
    }
  }

  Page page{std::string{page_head}, {}};

 private:
  void add(const Comparison& comparison, const std::string& note) {
    element("h3", comparison.title() + note);
    element("p", fmt::format("{}; rounds: {}", comparison.runtime,
                             comparison.series.front().rounds.size()));
    element("p", describe_walks(comparison));
    for (const auto& [peer, why] : comparison.skipped)
      element("p", fmt::format("Skipped {}: {}", peer, why));
    add(figures_table(comparison));
    add(locality_table(comparison));
  }

  void add(const Table& table) {
    page.html += "<div><table>";
    for (const Row& row : table) {
      page.html += "<tr>";
      for (const std::string& cell : row) element(&row == &table.front() ? "th" : "td", cell);
    }
    page.html += "</table></div>\n";
  }

  void element(std::string_view tag, std::string_view text) {
    page.html += fmt::format("<{0}>{1}</{0}>\n", tag, escape(text));
  }

  void show_plots() {
    for (; shown_ < page.plots.size(); ++shown_) page.html += page.plots[shown_].svg;
  }

  std::size_t shown_ = 0;
};

}  // namespace

Page make_page(std::span<const ResultFile> files) {
  Writer writer;
  for (const ResultFile& file : files) writer.add(file);
  writer.page.html += "</html>\n";
  return std::move(writer.page);
}

}  // namespace bench
