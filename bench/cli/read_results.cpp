// Reading a result file, which may have been edited, cut short, or saved by another program.
#include <fmt/format.h>

#include <fstream>
#include <hearth/options.hpp>
#include <stdexcept>

#include "cli/json.hpp"
#include "common/target.hpp"
#include "live/conditions.hpp"
#include "observe/counters.hpp"

namespace bench {
namespace {

constexpr std::size_t largest_file = std::size_t{256} << 20U;
constexpr int deepest = 16;

// A value with its place in the document, for complaints.
class Field {
 public:
  Field(const Json& json, std::string path) : json_{json}, path_{std::move(path)} {}

  [[nodiscard]] bool has(std::string_view name) const {
    require(json_.is_object(), "an object");
    return json_.contains(name);
  }

  Field operator[](std::string_view name) const {
    const std::string path = fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", name);
    if (!has(name)) throw std::runtime_error{path + " is missing"};
    return {json_.at(std::string{name}), path};
  }

  [[nodiscard]] double number(double most = 1e18) const {
    require(json_.is_number() && json_ >= 0 && json_ <= most,
            fmt::format("a number from 0 to {}", most));
    return json_.get<double>();
  }

  [[nodiscard]] std::uint64_t count() const { return static_cast<std::uint64_t>(number()); }
  [[nodiscard]] unsigned below(unsigned end) const {
    return static_cast<unsigned>(number(end - 1));
  }

  [[nodiscard]] std::string text() const {
    require(json_.is_string(), "text");
    return json_.get<std::string>();
  }

  [[nodiscard]] bool flag(std::string_view name) const {
    if (!has(name)) return false;
    const Field field = (*this)[name];
    field.require(field.json_.is_boolean(), "true or false");
    return field.json_.get<bool>();
  }

  // These two are empty if the member is missing.
  [[nodiscard]] std::vector<Field> list(std::string_view name) const {
    std::vector<Field> items;
    if (!has(name)) return items;
    const Field field = (*this)[name];
    field.require(field.json_.is_array(), "a list");
    for (const Json& item : field.json_) {
      items.emplace_back(item, fmt::format("{}[{}]", field.path_, items.size()));
    }
    return items;
  }

  [[nodiscard]] std::map<std::string, std::string> texts(std::string_view name) const {
    std::map<std::string, std::string> all;
    if (!has(name)) return all;
    const Field field = (*this)[name];
    field.require(field.json_.is_object(), "an object");
    for (const auto& item : field.json_.items()) all[item.key()] = field[item.key()].text();
    return all;
  }

  void require(bool holds, const std::string& kind) const {
    if (!holds)
      throw std::runtime_error{(path_.empty() ? "the document" : path_) + " is not " + kind};
  }

 private:
  const Json& json_;
  std::string path_;
};

void load(const Field& from, const char* name, double& into) { into = from[name].number(); }
void load(const Field& from, const char* name, Duration& into) {
  into = from_nanos(from[name].number());
}

template <class T>
void load(const Field& from, const char* name, std::optional<T>& into) {
  if (from.has(name))
    into = static_cast<T>(from[name].number(std::is_integral_v<T> ? UINT32_MAX : 1e18));
}

Figures figures_in(const Field& field, bool with_counters) {
  Figures figures;
  for_each_figure(figures, [&](const char* name, auto& value) { load(field, name, value); });
  if (!with_counters) return figures;
  const Field counters = field["counters"];
  bool is_newer = false;  // than the format
  for (const auto& [group, name, value] : hearth::detail::counts_in(figures.stats)) {
    is_newer |= name == "packed";
    if (is_newer && !counters.has(name)) continue;
    *value = (group.empty() ? counters[name] : counters[group][name]).count();
  }
  hearth::detail::add_up(figures.stats);
  return figures;
}

Series series_in(const Field& field, bool is_peer, unsigned workers) {
  Series series{field[is_peer ? "peer" : "policy"].text(), is_peer};
  series.has_counters = field.has("counters");
  if (field.has("version")) series.version = field["version"].text();
  for (const Field& round : field.list("rounds"))
    series.rounds.push_back(figures_in(round, series.has_counters));
  if (series.rounds.empty()) series.rounds.push_back(figures_in(field, series.has_counters));
  for (const Field& move : field.list("migrations")) {
    series.migrations[{move["from"].below(workers), move["to"].below(workers)}] =
        move["count"].count();
  }
  for (const Field& slice : field.list("timeline")) {
    const auto time = [&](const char* name) {
      return from_nanos(slice[name].number(nanos(timeline_length)));
    };
    series.timeline.push_back({slice["worker"].below(std::min(workers, timeline_workers)),
                               slice["fiber"].count(), time("begin_ns"), time("end_ns"),
                               slice.flag("moved")});
  }
  return series;
}

Shape shape_in(const Field& field) {
  Shape shape;
  shape.workers = std::max(1U, field["workers"].below(hearth::max_workers + 1));
  shape.state = field["state_bytes"].count();
  load(field, "run_ns", shape.run);
  Parameters& given = shape.parameters;
  given.seed = field["seed"].count();
  load(field, "handlers", given.handlers);
  load(field, "load_percent", given.load);
  load(field, "hogs", given.hogs);
  load(field, "rate", given.rate);
  if (field.has("think_ns")) load(field, "think_ns", given.think.emplace());
  return shape;
}

Comparison comparison_in(const Field& field, Timing timing) {
  Comparison comparison;
  comparison.workload = field["workload"].text();
  for (const char* name : {"topology", "runtime"}) {
    if (field.has(name)) comparison.runtime = field[name].text();
  }
  comparison.shape = shape_in(field["shape"]);
  if (field.has("sweep")) {
    const Field point = field["sweep"];
    comparison.point = {point["parameter"].text(), point["value"].number(), point["label"].text()};
  }
  for (const Field& walk : field.list("walks")) {
    comparison.walks.push_back(
        {from_nanos(walk["warm_ns"].number()), from_nanos(walk["moved_ns"].number())});
  }
  for (const bool is_peer : {false, true}) {
    for (const Field& series : field.list(is_peer ? "peers" : "policies")) {
      comparison.series.push_back(series_in(series, is_peer, comparison.shape.workers));
    }
  }
  field.require(!comparison.series.empty(), "a result with at least one policy");
  if (field.has("statistics")) comparison.statistics = field["statistics"].text();
  comparison.skipped = field.texts("skipped");
  for (const Field& target : field.list("targets")) {
    static_cast<void>(
        Target{comparison.targets.emplace_back(target["target"].text())}.outcome(comparison));
  }
  for (const Field& warning : field.list("warnings")) comparison.warnings.push_back(warning.text());
  if (!field.has("warnings")) comparison.warnings = shortfalls_in(comparison, timing.measured);
  return comparison;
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

Results read_results(const std::filesystem::path& file) try {
  const Json json = parse(contents_of(file));
  const Field document{json, ""};
  if (const double format = document["format"].number(); format != format_version) {
    throw std::runtime_error{
        fmt::format("it has format {}, and this hearth-bench reads {}", format, format_version)};
  }
  Results results{
      document.flag("simulated"), document.flag("interrupted"), document.texts("machine"), {}, {}};
  load(document, "warm_up_ns", results.timing.warm_up);
  load(document, "duration_ns", results.timing.measured);
  for (const Field& result : results.simulated ? std::vector{document} : document.list("results")) {
    results.comparisons.push_back(comparison_in(result, results.timing));
  }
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
