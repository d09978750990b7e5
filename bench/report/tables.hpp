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

// At a fixed rate throughput says little: the first's latency and CPU time over each other's.
Table costs_table(const Comparison& comparison);

// Where wakeups went and how reservations ended, and which rule decided: a row for each policy.
Table locality_table(const Comparison& comparison);
Table decisions_table(const Comparison& comparison);

// What moving a working set cost during the rounds. Empty if it was not measured.
std::string describe_walks(const Comparison& comparison);

}  // namespace bench
