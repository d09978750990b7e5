// What the program's threads have done: for `hearth-run --stats`, and for their CPU clocks.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <hearth/detail/list.hpp>
#include <hearth/detail/time.hpp>
#include <span>

#include "lockfree/memory.hpp"

namespace hearth::detail {

// Why a thread went back to its kernel thread, or did not leave it.
enum class Cause : std::uint8_t {
  call,          // that is not served
  signal,        // or a fault
  long_run,      // it computed or spun
  own_settings,  // its affinity or priority, or the like
  few_waits,     // among its calls
  crowded_out,   // other threads left its worker too little CPU time
  no_runtime,    // the one that it was on is ending
};
inline constexpr std::size_t causes = 7;

using ThreadName = std::array<char, 16>;

// One thread's, which only that thread writes.
struct Tally {
  pid_t thread = 0;
  ThreadName name{};
  Hint<std::uint64_t> waits_on_workers;
  Hint<std::uint64_t> waits_on_kernel_threads;  // and other calls that would have been served
  Hint<std::uint64_t> returns;
  Hint<Duration> time_on_workers;
  ListLink<Tally> link;
};

struct Totals {
  struct OfName {
    ThreadName name{};
    unsigned threads = 0;
    unsigned fibers = 0;  // those of them that have waited on a worker
    std::uint64_t waits_on_workers = 0;
    std::uint64_t waits_on_kernel_threads = 0;
    std::uint64_t returns = 0;
  };

  void add(const Tally& tally) noexcept;

  unsigned threads = 1;  // all that there have been, though some never waited
  unsigned at_once = 1;
  unsigned most_at_once = 1;
  std::array<OfName, 32> by_name{};  // the last has all that find no room
  std::array<std::uint64_t, causes> by_cause{};
  std::array<std::uint64_t, 512> by_call{};  // by the system call's number
};

// All of these are safe in a signal handler.
namespace tallies {

void note_new_thread() noexcept;
void note_end_of_thread() noexcept;
void enrol(Tally& tally) noexcept;
void withdraw(Tally& tally) noexcept;
void note(Cause cause, long call) noexcept;

Duration time_on_workers(pid_t thread) noexcept;
void read(Totals& into) noexcept;

void forget_all_in_child() noexcept;

}  // namespace tallies
}  // namespace hearth::detail
