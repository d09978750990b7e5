#include "cli/json.hpp"

#include <fmt/format.h>

namespace bench {
namespace {

constexpr int format_version = 1;

Json to_json(const hearth::Stats& stats) {
  const auto& d = stats.decisions;
  const auto& r = stats.reservations;
  const auto& s = stats.steals;
  return {{"wakeups", stats.wakeups},
          {"moved", stats.moved},
          {"parks", stats.parks},
          {"decisions",
           {{"handoff", d.handoff},
            {"last_worker", d.last_worker},
            {"better_core", d.better_core},
            {"sibling", d.sibling},
            {"waited", d.waited},
            {"searched", d.searched},
            {"took_reserved", d.took_reserved},
            {"queued", d.queued},
            {"pinned", d.pinned},
            {"group", d.group}}},
          {"reservations",
           {{"made", r.made},
            {"honoured", r.honoured},
            {"expired", r.expired},
            {"overridden", r.overridden}}},
          {"steals",
           {{"impatient", s.impatient},
            {"imbalance", s.imbalance},
            {"balance", s.balance},
            {"handoffs", s.handoffs},
            {"timers", s.timers},
            {"io", s.io}}}};
}

Json to_json(const Comparison& comparison) {
  Json json{{"workload", comparison.workload},
            {"runtime", comparison.runtime},
            {"shape", bench::to_json(comparison.shape)}};
  for (const WalkCost& walk : comparison.walks) {
    json["walks"].push_back({{"warm_ns", walk.warm.count()}, {"moved_ns", walk.moved.count()}});
  }
  for (const Series& series : comparison.series) {
    Json entry{{"policy", series.policy}};
    entry.update(bench::to_json(series.summary()));
    for (const Figures& round : series.rounds) entry["rounds"].push_back(bench::to_json(round));
    json["policies"].push_back(std::move(entry));
  }
  return json;
}

}  // namespace

Json json_document(bool simulated) {
  return {{"format", format_version}, {"simulated", simulated}};
}

Json to_json(const Figures& figures) {
  return {{"throughput", figures.throughput},
          {"moved_share", figures.stats.moved_share()},
          {"background", figures.background},
          {"p50_ns", figures.p50.count()},
          {"p99_ns", figures.p99.count()},
          {"longest_pause_ns", figures.longest_pause.count()},
          {"cpu_per_request_ns", figures.cpu_per_request.count()},
          {"counters", to_json(figures.stats)}};
}

Json to_json(const Shape& shape) {
  const Parameters& given = shape.parameters;
  Json json{{"workers", shape.workers},
            {"state_bytes", shape.state},
            {"run_ns", shape.run.count()},
            {"seed", given.seed}};
  if (given.handlers) json["handlers"] = *given.handlers;
  if (given.load) json["load_percent"] = *given.load;
  if (given.hogs) json["hogs"] = *given.hogs;
  if (given.think) json["think_ns"] = given.think->count();
  return json;
}

Json to_json(std::span<const Comparison> comparisons, Timing timing) {
  Json json = json_document(false);
  json["warm_up_ns"] = timing.warm_up.count();
  json["duration_ns"] = timing.measured.count();
  for (const Comparison& comparison : comparisons) json["results"].push_back(to_json(comparison));
  return json;
}

void print_json(const Json& document) {
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace bench
