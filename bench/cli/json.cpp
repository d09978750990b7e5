#include <fstream>
#include <hearth/options.hpp>

#include "cli/field.hpp"
#include "cli/result_files.hpp"
#include "common/verdict.hpp"
#include "live/conditions.hpp"
#include "observe/counters.hpp"

namespace bench {
namespace {

constexpr int format_version = 1;
constexpr std::size_t largest_file = std::size_t{256} << 20U;
constexpr int deepest = 16;

void describe(const Field& field, Figures& figures, bool with_counters) {
  for_each_figure([&](const char* name, auto figure) { field.member(name, figures.*figure); });
  if (!with_counters) return;
  hearth::Stats& stats = figures.stats;
  field.derive({{"moved_share", stats.moved_share()}});
  const Field counters = field["counters"];
  counters.derive({{"wakeups", stats.wakeups}, {"moved", stats.moved}});
  bool is_newer = false;  // than the format
  for (const auto& [group, name, value] : hearth::detail::counts_in(stats)) {
    is_newer |= name == "packed";
    if (!is_newer || counters.has(name))
      (group.empty() ? counters : counters[group]).member(name, *value);
  }
  if (field.is_read) hearth::detail::add_up(stats);
}

void describe(const Field& field, Series& series, unsigned workers) {
  field.member(series.is_peer ? "peer" : "policy", series.name);
  field.sparse("version", series.version);
  series.has_counters = field.has("counters", series.has_counters);
  const auto describe_round = [&](const Field& item, Figures& round) {
    describe(item, round, series.has_counters);
  };
  if (!field.is_read) {
    Figures medians = series.summary();
    describe_round(field, medians);
  }
  field.list("rounds", series.rounds, describe_round);
  if (series.rounds.empty()) describe_round(field, series.rounds.emplace_back());

  std::vector<std::pair<Migrations::key_type, std::uint64_t>> moves{series.migrations.begin(),
                                                                    series.migrations.end()};
  field.list("migrations", moves, [&](const Field& item, auto& move) {
    item["from"].bind(move.first.first, workers - 1);
    item["to"].bind(move.first.second, workers - 1);
    item.member("count", move.second);
  });
  series.migrations = {moves.begin(), moves.end()};
  field.list("timeline", series.timeline, [&](const Field& item, Slice& slice) {
    item["worker"].bind(slice.worker, std::min(workers, timeline_workers) - 1);
    item.member("fiber", slice.fiber);
    item["begin_ns"].bind(slice.begin, nanos(timeline_length));
    item["end_ns"].bind(slice.end, nanos(timeline_length));
    if (item.has("moved")) item.member("moved", slice.moved);
  });
  const Account& cost = series.each_wakeup;
  if (cost.scheduling() == Duration::zero()) return;
  field.derive({{"each_wakeup",
                 {{"scheduler_ns", cost.scheduling().count()},
                  {"sharing_ns", cost.sharing.count()},
                  {"waking_ns", cost.waking.count()},
                  {"spinning_ns", cost.spinning.count()}}}});
}

void describe(const Field& field, Shape& shape) {
  field["workers"].bind(shape.workers, hearth::max_workers);
  shape.workers = std::max(shape.workers, 1U);
  field.member("state_bytes", shape.state);
  field.member("run_ns", shape.run);
  Parameters& given = shape.parameters;
  field.member("seed", given.seed);
  field.member("handlers", given.handlers);
  field.member("load_percent", given.load);
  field.member("hogs", given.hogs);
  field.member("rate", given.rate);
  field.member("think_ns", given.think);
}

Json entry_for(const Verdict& verdict) {
  Json json{{"verdict", name_of(verdict.standing())}};
  for (const Ratio& ratio : verdict.ratios) {
    Json shown{{"median", ratio.median}};
    if (ratio.interval)
      shown.update({{"low", ratio.interval->low}, {"high", ratio.interval->high}});
    if (ratio.metric.key == throughput_metric.key) json["first_over_this"] = shown;
    shown["outcome"] = name_of(ratio.outcome());
    json["ratios"][std::string{ratio.metric.key}] = std::move(shown);
  }
  return json;
}

// The policies come first, and a file has them in a list of their own.
void describe_contenders(const Field& field, std::vector<Series>& all, unsigned workers) {
  std::vector<Series> described;
  for (const bool is_peer : {false, true}) {
    std::vector<Series> side = all;
    std::erase_if(side, [&](const Series& series) { return series.is_peer != is_peer; });
    field.list(is_peer ? "peers" : "policies", side, [&](const Field& item, Series& series) {
      series.is_peer = is_peer;
      describe(item, series, workers);
      if (!described.empty()) item.derive(entry_for(Verdict{described.front(), series}));
      described.push_back(series);
    });
  }
  all = std::move(described);
  field.require(!all.empty(), "a result with at least one policy");
}

void describe(const Field& field, Comparison& comparison, const Results& results) {
  field.member("workload", comparison.workload);
  field.sparse(results.simulated ? "topology" : "runtime", comparison.runtime);
  describe(field["shape"], comparison.shape);
  if (field.has("sweep", comparison.point.has_value())) {
    Comparison::Point point = comparison.point.value_or(Comparison::Point{});
    field["sweep"].member("parameter", point.parameter);
    field["sweep"].member("value", point.value);
    field["sweep"].member("label", point.label);
    comparison.point = point;
  }
  field.list("walks", comparison.walks, [](const Field& item, WalkCost& walk) {
    item.member("warm_ns", walk.warm);
    item.member("moved_ns", walk.moved);
  });
  describe_contenders(field, comparison.series, comparison.shape.workers);
  field.sparse("skipped", comparison.skipped);
  field.list("targets", comparison.targets, [&](const Field& item, std::string& text) {
    item.member("target", text);
    const Target target{text};
    item.derive({{"rival", target.rival},
                 {"figure", target.metric.key},
                 {"outcome", target.outcome(comparison)}});
  });
  field.derive({{"warnings", Json::array()}});
  field.list("warnings", comparison.warnings,
             [](const Field& item, std::string& text) { item.bind(text); });
  if (!field.has("warnings"))
    comparison.warnings = shortfalls_in(comparison, results.timing.measured);
  field.sparse("statistics", comparison.statistics);
}

// A simulation has one comparison, which stands at the top level.
void describe(const Field& document, Results& results) {
  if (document.has("simulated")) document.member("simulated", results.simulated);
  if (document.has("interrupted")) document.member("interrupted", results.interrupted);
  document.sparse("machine", results.machine);
  document.member("warm_up_ns", results.timing.warm_up);
  document.member("duration_ns", results.timing.measured);
  if (results.simulated) {
    results.comparisons.resize(1);
    return describe(document, results.comparisons.front(), results);
  }
  document.derive({{"results", Json::array()}});
  document.list("results", results.comparisons,
                [&](const Field& item, Comparison& each) { describe(item, each, results); });
}

// Windows PowerShell redirects output as UTF-16.
Json parse(const std::string& bytes) {
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > deepest) throw std::runtime_error{"it is nested too deeply to be a result file"};
    return true;
  };
  if (bytes.empty()) throw std::runtime_error{"it is empty"};
  if (bytes.starts_with("workload,"))
    throw std::runtime_error{"it is CSV, and a report needs JSON"};
  const bool little = bytes.starts_with("\xFF\xFE");
  if (!little && !bytes.starts_with("\xFE\xFF")) return Json::parse(bytes, shallow);
  std::u16string units;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const auto byte = [&](bool second) {
      return static_cast<unsigned char>(bytes[at + (second ? 1 : 0)]);
    };
    units += static_cast<char16_t>((byte(little) << 8U) | byte(!little));
  }
  return Json::parse(units, shallow);
}

std::string contents_of(const std::filesystem::path& file) {
  std::ifstream in{file, std::ios::binary};
  if (!in) throw std::runtime_error{std::generic_category().message(errno)};
  if (is_directory(file)) throw std::runtime_error{"it is a directory"};
  std::string bytes;
  for (std::string chunk(1U << 16U, '\0'); in && bytes.size() <= largest_file;) {
    in.read(chunk.data(), std::ssize(chunk));
    bytes.append(chunk, 0, static_cast<std::size_t>(in.gcount()));
  }
  if (bytes.size() > largest_file)
    throw std::runtime_error{"it is over " + format_size(largest_file)};
  return bytes;
}

}  // namespace

Json json_document(bool simulated) {
  return {{"format", format_version}, {"simulated", simulated}};
}

std::string to_text(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string to_json(Results results) {
  Json json = json_document(results.simulated);
  describe(Field{json, false}, results);
  // The first policy's figures stand at the top level too, since most simulations have only one.
  if (results.simulated) json.update(Json(json["policies"].front()));
  return to_text(json);
}

Results read_results(const std::filesystem::path& file) try {
  Json json = parse(contents_of(file));
  const Field document{json, true};
  double format = 0;
  document.member("format", format);
  if (format != format_version) {
    throw std::runtime_error{
        fmt::format("it has format {}, and this hearth-bench reads {}", format, format_version)};
  }
  Results results;
  describe(document, results);
  if (results.comparisons.empty()) throw std::runtime_error{"it holds no results"};
  return results;
} catch (const Json::exception& error) {
  const std::string_view what = error.what();
  throw std::runtime_error{
      fmt::format("{}: it is not JSON: {:.200}", file.string(), what.substr(what.find(' ') + 1))};
} catch (const std::exception& error) {
  throw std::runtime_error{file.string() + ": " + error.what()};
}

}  // namespace bench
