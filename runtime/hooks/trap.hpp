// Catching the process's system calls.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "hooks/call.hpp"

namespace hearth::detail {

// What hearth::threads adds: it takes the program's threads to workers.
class CallHandler {
 public:
  // For each call that is not made on a worker. It gives the verdict, as a rule by oversee().
  virtual void on_call(Call& call) noexcept = 0;

  // For a thread's id, or 0 for the caller.
  virtual Duration time_on_workers(pid_t thread) noexcept = 0;

  // At a forked child's first call. Its one thread is not on a worker.
  virtual void start_afresh_in_child() noexcept = 0;

 protected:
  ~CallHandler() = default;
};

// Defined by hearth::threads. Called before the program starts a thread of its own.
extern "C" [[gnu::weak]] void hearth_threads_prepare() noexcept;

CallHandler* current_call_handler() noexcept;
void set_call_handler(CallHandler& handler) noexcept;

// Patches the process, at the first call. Gives the reason if that cannot be done, as it cannot
// once there is a second thread.
const std::optional<std::string>& catch_system_calls();

// The calling thread's, or null.
const void* libcs_rseq_area() noexcept;

// Gives up the calling kernel thread's restartable sequences, which would name the wrong CPU while
// its code is on a worker. Returns false if it has some that are not libc's.
bool give_up_rseq() noexcept;

}  // namespace hearth::detail
