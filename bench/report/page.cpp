#include "report/page.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/svg.hpp"
#include "report/text.hpp"

namespace bench {
namespace {

constexpr std::string_view page_head = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>hearth-bench</title>
<style>
body { font: 16px/1.45 sans-serif; color: #222; background: #fff; max-width: 76rem; margin: 1.5rem auto; padding: 0 .8rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 2px solid #d55e00 }
h3 { margin: 2.2rem 0 0 }
h4 { margin: 1rem 0 0 }
p { margin: .5rem 0; max-width: 50rem }
.note, figcaption, summary { color: #555; font-size: 14px }
.warning { background: #fff3e0; border-left: 4px solid #d55e00; padding: .3rem .6rem }
div { overflow-x: auto }
table { border-collapse: collapse; margin: .8rem 0; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left; position: sticky; left: 0; background: #fff }
figure { display: inline-block; vertical-align: top; margin: .6rem .8rem .6rem 0; width: 380px; max-width: 100% }
figure svg { max-width: 100%; height: auto }
.timeline { width: 890px }
.timeline svg { max-width: none }
</style>
<h1>hearth-bench</h1>
)";

std::string label_of(const ResultFile& file) {
  return file.name + (file.results.simulated ? " (simulated)" : "");
}

std::string describe_run(const Results& results) {
  const std::map<std::string, std::string> names{
      {"cpu", "Processor"},     {"hardware_threads", "Hardware threads"}, {"kernel", "Kernel"},
      {"compiler", "Compiler"}, {"hearth", "Version of hearth"},          {"date", "Measured at"}};
  std::string facts = results.timing.measured == Duration::zero()
                          ? "Each round lasted as long as its load."
                          : fmt::format("Each round lasted {}, after a warm-up of {}.",
                                        format_duration(results.timing.measured),
                                        format_duration(results.timing.warm_up));
  for (const auto& [key, value] : results.machine)
    facts += fmt::format(" {}: {}.", names.contains(key) ? names.at(key) : key, value);
  return facts;
}

class Writer {
 public:
  void add_verdict(std::span<const ResultFile> files) {
    element("h2", "Verdict");
    for (const ResultFile& file : files) {
      if (files.size() > 1 || file.results.simulated) element("h3", label_of(file));
      add_verdict(file.results);
    }
    paragraph("note",
              "Ahead is better in throughput, latency or CPU time, and worse in none, and behind "
              "is the reverse. Mixed is better in one and worse in another. " +
                  std::string{legend});
  }

  void add(const ResultFile& file) {
    const Results& results = file.results;
    const std::string note = results.simulated ? " (simulated)" : "";
    element("h2", label_of(file));
    paragraph("note", describe_run(results));

    Plotter plotter{page.plots, note};
    for (const Metric& metric : metrics) plotter.ratios(results.comparisons, metric);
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
  void add_verdict(const Results& results) {
    if (results.interrupted)
      paragraph("warning", "The run was interrupted. These are the rounds that finished.");
    if (results.comparisons.size() <= 4) {
      for (const Comparison& comparison : results.comparisons) {
        element("h4", comparison.title());
        add_sentences(comparison);
      }
      return;
    }
    for (const std::string& sentence : summary_of(results.comparisons)) element("p", sentence);
    std::vector<std::string> spoiled;
    for (const Comparison& comparison : results.comparisons) {
      if (!comparison.warnings.empty()) spoiled.push_back('"' + comparison.title() + '"');
    }
    if (!spoiled.empty())
      paragraph("warning", "Read the warnings below on " + listed(spoiled) + ".");
  }

  void add_sentences(const Comparison& comparison) {
    if (comparison.series.size() == 1)
      element("p", comparison.series.front().name + " ran alone, so there is nothing to compare.");
    for (const std::string& sentence : verdicts_on(comparison)) element("p", sentence);
    for (const auto& [peer, why] : comparison.skipped)
      paragraph("warning", fmt::format("Skipped {}: {}", peer, why));
    for (const std::string& warning : comparison.warnings) paragraph("warning", warning);
  }

  void add(const Comparison& comparison, const std::string& note) {
    element("h3", comparison.title() + note);
    add_sentences(comparison);
    paragraph("note",
              fmt::format("Rounds: {}. {}{} {}", comparison.series.front().rounds.size(),
                          comparison.runtime.empty() ? "" : "Set-up: " + comparison.runtime + ". ",
                          describe_walks(comparison), describe_versions(comparison)));
    if (comparison.series.size() > 1) add(ratios_table(comparison));
    add(figures_table(comparison));
    add_statistics(comparison);
    if (!comparison.series.front().has_counters) return;
    page.html += "<details><summary>Where the wakeups ran</summary>";
    add(locality_table(comparison));
    page.html += "</details>\n";
  }

  void add_statistics(const Comparison& comparison) {
    if (comparison.statistics.empty()) return;
    element("h4", "What hearth-run --stats says");
    page.html += "<div><pre>";
    for_each_line(std::istringstream{comparison.statistics},
                  [this](const std::string& line) { page.html += escape(line) + '\n'; });
    page.html += "</pre></div>\n";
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

  void paragraph(std::string_view kind, std::string_view text) {
    page.html += fmt::format("<p class=\"{}\">{}</p>\n", kind, escape(text));
  }

  void show_plots() {
    for (; shown_ < page.plots.size(); ++shown_) {
      const Plot& plot = page.plots[shown_];
      page.html += fmt::format("<figure class=\"{}\"><div>{}</div>", plot.kind, plot.svg);
      element("figcaption", plot.caption);
      page.html += "</figure>";
    }
  }

  std::size_t shown_ = 0;
};

}  // namespace

Page make_page(std::span<const ResultFile> files) {
  Writer writer;
  writer.add_verdict(files);
  for (const ResultFile& file : files) writer.add(file);
  writer.page.html += "</html>\n";
  return std::move(writer.page);
}

}  // namespace bench
