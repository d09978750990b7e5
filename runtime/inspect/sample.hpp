// What a worker is running, asked of its own thread with a signal, since it may be stuck.
#pragma once

#include <array>
#include <cstdint>
#include <hearth/fiber_info.hpp>
#include <memory>
#include <mutex>

#include "fiber/unwind.hpp"
#include "sched/scheduler.hpp"

namespace hearth::detail {

// It holds copies, since the fiber may end at once: the signal may cut short the call that it was
// in.
struct Sample {
  // Everything about the fiber, which must be there.
  [[nodiscard]] FiberInfo info() const;

  WorkerId worker = no_worker;
  bool answered = true;
  std::uint64_t fiber = 0;  // its id, or zero if none was running or the worker did not answer
  std::array<char, Extras::longest_name> name{};
  std::size_t name_size = 0;
  Duration held_for{};
  FiberStats stats;
  Stack stack;
  Frames frames;
};

// A signal's handler is the process's, so one inspection goes on at a time.
std::unique_lock<std::mutex> begin_inspection();

// The caller holds an inspection.
std::unique_ptr<Sample> take_sample(Scheduler& scheduler, WorkerId worker);

}  // namespace hearth::detail
