// Result files. docs/benchmarks.md lists the fields.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "common/results.hpp"

namespace bench {

using Json = nlohmann::ordered_json;

// Every document begins with its format's version, and says whether it is simulated.
Json json_document(bool simulated);

Json to_json(const Figures& figures, bool with_counters = true);
Json to_json(const Shape& shape);
Json to_json(const Results& results);

std::string to_text(const Json& document);

// Reads what `compare` or `simulate` wrote. Throws std::runtime_error, naming the file and the
// cause.
Results read_results(const std::filesystem::path& file);

// The fields of Figures, by their names in a file. The optional ones are left out of it when unset.
template <class F, class Visit>
void for_each_figure(F& figures, Visit visit) {
  visit("throughput", figures.throughput);
  visit("background", figures.background);
  visit("p50_ns", figures.p50);
  visit("p90_ns", figures.p90);
  visit("p99_ns", figures.p99);
  visit("p999_ns", figures.p999);
  visit("wakeup_p50_ns", figures.wakeup_p50);
  visit("wakeup_p99_ns", figures.wakeup_p99);
  visit("longest_pause_ns", figures.longest_pause);
  visit("cpu_per_request_ns", figures.cpu_per_request);
  visit("cpus", figures.cpus);
  visit("bytes_per_task", figures.bytes_per_task);
  visit("cache_misses_per_request", figures.cache_misses);
}

inline constexpr int format_version = 1;

}  // namespace bench
