#include "cli/json.hpp"

#include "common/target.hpp"
#include "observe/counters.hpp"

namespace bench {
namespace {

void store(Json& json, const char* name, double value) { json[name] = value; }
void store(Json& json, const char* name, Duration value) { json[name] = value.count(); }

template <class T>
void store(Json& json, const char* name, const std::optional<T>& value) {
  if (value) json[name] = *value;
}

Json counters_of(const hearth::Stats& stats) {
  Json json{{"wakeups", stats.wakeups}, {"moved", stats.moved}};
  for (const auto& [group, name, value] : hearth::detail::counts_in(stats)) {
    (group.empty() ? json : json[std::string{group}])[std::string{name}] = *value;
  }
  return json;
}

Json entry_for(const Series& series) {
  Json json{{series.is_peer ? "peer" : "policy", series.name}};
  if (!series.version.empty()) json["version"] = series.version;
  json.update(to_json(series.summary(), series.has_counters));
  for (const Figures& round : series.rounds)
    json["rounds"].push_back(to_json(round, series.has_counters));
  for (const auto& [route, count] : series.migrations) {
    json["migrations"].push_back({{"from", route.first}, {"to", route.second}, {"count", count}});
  }
  for (const Slice& slice : series.timeline) {
    json["timeline"].push_back({{"worker", slice.worker},
                                {"fiber", slice.fiber},
                                {"begin_ns", slice.begin.count()},
                                {"end_ns", slice.end.count()},
                                {"moved", slice.moved}});
  }
  return json;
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

Json entry_for(const Comparison& comparison) {
  Json json{{"workload", comparison.workload},
            {"runtime", comparison.runtime},
            {"shape", to_json(comparison.shape)}};
  if (const auto& point = comparison.point) {
    json["sweep"] = {
        {"parameter", point->parameter}, {"value", point->value}, {"label", point->label}};
  }
  for (const WalkCost& walk : comparison.walks) {
    json["walks"].push_back({{"warm_ns", walk.warm.count()}, {"moved_ns", walk.moved.count()}});
  }
  for (const Series& series : comparison.series) {
    Json entry = entry_for(series);
    if (const Series& first = comparison.series.front(); &series != &first)
      entry.update(entry_for(Verdict{first, series}));
    json[series.is_peer ? "peers" : "policies"].push_back(std::move(entry));
  }
  for (const std::string& text : comparison.targets) {
    const Target target{text};
    json["targets"].push_back({{"target", text},
                               {"rival", target.rival},
                               {"figure", target.metric.key},
                               {"outcome", target.outcome(comparison)}});
  }
  if (!comparison.skipped.empty()) json["skipped"] = comparison.skipped;
  json["warnings"] = comparison.warnings;
  if (!comparison.statistics.empty()) json["statistics"] = comparison.statistics;
  return json;
}

}  // namespace

Json json_document(bool simulated) {
  return {{"format", format_version}, {"simulated", simulated}};
}

Json to_json(const Figures& figures, bool with_counters) {
  Json json;
  for_each_figure(figures, [&](const char* name, const auto& value) { store(json, name, value); });
  if (!with_counters) return json;
  json["moved_share"] = figures.stats.moved_share();
  json["counters"] = counters_of(figures.stats);
  return json;
}

Json to_json(const Shape& shape) {
  const Parameters& given = shape.parameters;
  Json json{{"workers", shape.workers},
            {"state_bytes", shape.state},
            {"run_ns", shape.run.count()},
            {"seed", given.seed}};
  store(json, "handlers", given.handlers);
  store(json, "load_percent", given.load);
  store(json, "hogs", given.hogs);
  store(json, "rate", given.rate);
  if (given.think) store(json, "think_ns", *given.think);
  return json;
}

Json to_json(const Results& results) {
  Json json = json_document(results.simulated);
  json["interrupted"] = results.interrupted;
  json["machine"] = results.machine;
  store(json, "warm_up_ns", results.timing.warm_up);
  store(json, "duration_ns", results.timing.measured);
  json["results"] = Json::array();
  for (const Comparison& comparison : results.comparisons) {
    json["results"].push_back(entry_for(comparison));
  }
  return json;
}

std::string to_text(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace bench
