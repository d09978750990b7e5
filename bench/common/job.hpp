// One run of a workload, as data that hearth and every peer carry out alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "common/placement.hpp"
#include "common/tally.hpp"

namespace bench {

// Each program in live/programs.hpp says what it makes of these.
struct Job {
  std::string program;
  unsigned count = 0;  // of clients, pairs, groups or tasks
  unsigned hogs = 0;
  std::size_t state = 0;
  Duration work{};
  std::vector<Handler> handlers{};
  std::optional<DataPlan> data{};  // which only hearth runs

  Duration interval{};  // between one client's requests in an open loop, on average; else zero
  unsigned workers = 1;
  std::uint64_t seed = 1;
  double steps_per_ns = 1;  // of Arithmetic
  Timing timing{};
};

// A peer reads this from its standard input: the program's name, then whole numbers in the order of
// write_job(), with times in nanoseconds.
void write_job(std::ostream& out, const Job& job);
Job read_job(std::istream& in);

// It answers with one line of numbers, in the order of write_figures(). Throws std::runtime_error.
void write_figures(std::ostream& out, const Figures& figures);
Figures read_figures(std::istream& in);

// The throughput and the latencies, a line each, as a load prints them for `hearth-bench try`.
std::string as_lines(const Figures& figures);

// It exits with this status, and says why, if it has no such program.
inline constexpr int cannot_run = 3;

}  // namespace bench
