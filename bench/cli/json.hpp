// Results as JSON. docs/benchmarks.md lists the fields.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "common/figures.hpp"
#include "live/comparison.hpp"

namespace bench {

using Json = nlohmann::ordered_json;

// Every document begins with its format's version, and says whether it is simulated.
Json json_document(bool simulated);

Json to_json(const Figures& figures);
Json to_json(const Shape& shape);
Json to_json(std::span<const Comparison> comparisons, Timing timing);

void print_json(const Json& document);

}  // namespace bench
