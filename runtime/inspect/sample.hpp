// What a worker is running, asked of its own thread with a signal, since it may be stuck.
#pragma once

#include <cstdint>
#include <mutex>

#include "inspect/unwind.hpp"
#include "sched/scheduler.hpp"

namespace hearth::detail {

struct Sample {
  std::uint64_t fiber = 0;  // its id, or zero if none was running or the worker did not answer
  Duration held_for{};
  FiberStats stats;
  Frames frames;
};

// A signal's handler is the process's, so one inspection goes on at a time.
std::unique_lock<std::mutex> begin_inspection();

// The caller holds an inspection.
void take_sample(Scheduler& scheduler, WorkerId worker, Sample& into);

}  // namespace hearth::detail
