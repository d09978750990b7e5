// The findings of `demo` and `try`: when a question is answered, and the answer in plain sentences.
#pragma once

#include <string>
#include <string_view>

#include "common/results.hpp"

namespace bench {

// The demo asks for an answer at 24, 48, 96 and 192 rounds, and when its time is up. Each look is
// a chance to be misled, so each may err a fifth as often as a single one would.
inline constexpr unsigned first_look = 24;
inline constexpr unsigned last_look = 192;
inline constexpr double error_at_each_look = 0.01;

// Whether the interval decides between the throughputs of the first two contenders.
bool is_answered(const Comparison& comparison);

// Of `default`, `previous-first` and threads on `warm`.
std::string answer_on_placement(const Comparison& comparison);

// Of hearth's server, threads and a bare epoll loop.
std::string answer_on_serving(const Comparison& comparison);

// The contender of `try` that runs the same command without hearth-run.
inline constexpr std::string_view kernel_threads = "threads";

// Whether the first contender is shown to have more throughput than that one.
bool gains_on_threads(const Comparison& comparison);

std::string answer_on_trying(const Comparison& comparison);

}  // namespace bench
