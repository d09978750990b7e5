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

std::string to_text(const Json& document);

std::string to_json(Results results);
std::string to_csv(const Results& results);  // a row for each round

// Reads what to_json() wrote. Throws std::runtime_error, naming the file and the cause.
Results read_results(const std::filesystem::path& file);

}  // namespace bench
