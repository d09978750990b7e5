// What hearth-run and its two libraries agree on.
//
// Every child of a shell script inherits LD_PRELOAD, and few of them start a thread. So the library
// that is preloaded needs only libc, and it loads the *engine*, which holds hearth, once that is of
// use. This also keeps the engine's dependencies out of the program's own search for symbols.
#pragma once

extern "C" {

// Defined by the engine, and called before any thread is started. The answer is true for one of
// hearth's own threads, which the engine's pthread_create() must then start.
bool hearth_engine_before_thread() noexcept;

// Defined by the engine, and called as a process begins if it has HEARTH_STATS.
void hearth_engine_watch() noexcept;
}

namespace hearth::detail {

inline constexpr const char* preload_file = "libhearth-run.so";
inline constexpr const char* engine_file = "libhearth-engine.so";

// The process that hearth-run itself became, which reports even if it starts no thread.
inline constexpr const char* launched_variable = "HEARTH_STATS_PID";

}  // namespace hearth::detail
