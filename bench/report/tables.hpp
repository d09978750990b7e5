// A comparison as rows of text, for a terminal or a page. The first row is the heading.
#pragma once

#include <string>
#include <vector>

#include "common/results.hpp"

namespace bench {

using Row = std::vector<std::string>;
using Table = std::vector<Row>;

// Columns that say nothing for this comparison are left out.
Table figures_table(const Comparison& comparison);

// The first contender's figure over each other's, with a column for each metric.
Table ratios_table(const Comparison& comparison);

// Where wakeups went and how reservations ended, and which rule decided: a row for each policy.
Table locality_table(const Comparison& comparison);
Table decisions_table(const Comparison& comparison);

// Of the simulated scheduler.
Table costs_table(const Comparison& comparison);

}  // namespace bench
