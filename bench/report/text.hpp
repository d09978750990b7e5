// Results in sentences and in tables, for a terminal or a page.
#pragma once

#include <functional>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "common/results.hpp"

namespace bench {

inline constexpr std::string_view legend =
    "A ratio is the median of paired rounds, so it may differ from the quotient of two medians. "
    "More rounds (--rounds) narrow its 95% interval, and may decide what is undecided. More "
    "throughput is better, and so is less latency or CPU time. \"Moved\" is the share of wakeups "
    "that left the fiber's warm cache for another worker.";

// A sentence for each rival: the comparisons in which the first contender is ahead of it, and so
// on.
std::vector<std::string> summary_of(std::span<const Comparison> comparisons);

// A sentence for each rival, and then one for each target.
std::vector<std::string> verdicts_on(const Comparison& comparison);

// How many times as long a walk took after a move, in each round.
std::vector<double> move_costs(const Comparison& comparison);

// These two are empty if there is nothing to say.
std::string describe_walks(const Comparison& comparison);
std::string describe_versions(const Comparison& comparison);

// With a replacement character for each control and each malformed byte, and a space for a tab.
std::string printable(std::string_view text);

// However much text there is. Colours are left out, and so is the rest of a very long line.
void for_each_line(std::istream&& text, const std::function<void(const std::string&)>& visit);

// Broken between words, into lines of up to `width` bytes unless one word is longer.
std::vector<std::string> wrapped(std::string_view text, std::size_t width);

// --- A comparison as rows of text. The first row is the heading ---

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
