// Results as text.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/table.hpp"
#include "common/figures.hpp"
#include "live/comparison.hpp"

namespace bench {

// A policy's name and its figures, under one heading row.
Row figures_heading(bool with_background);
Row figures_row(const std::string& policy, const Figures& figures, bool with_background);

// Where wakeups went and how reservations ended, a row for each policy.
void print_decisions(const std::vector<std::pair<std::string, hearth::Stats>>& policies);

void print_comparison(const Comparison& comparison, bool with_decisions);
void print_legend();

}  // namespace bench
