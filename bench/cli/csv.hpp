// Results as CSV, with a row for each round.
#pragma once

#include <string>

#include "common/results.hpp"

namespace bench {

std::string to_csv(const Results& results);

}  // namespace bench
