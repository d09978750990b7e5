// Waits that Ctrl-C ends, so that a run can stop and keep what it has.
#pragma once

#include <csignal>
#include <exception>

#include "common/units.hpp"
#include "os/fd.hpp"

namespace bench {

struct Interrupted : std::exception {};

// Holds SIGINT and SIGTERM back from this thread and those that it starts.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  // Waits until `time`, or until `descriptor` can be read, and returns whether it can. Throws
  // Interrupted once a signal has come.
  bool wait(Instant time, int descriptor = -1) const;

 private:
  sigset_t before_{};
  hearth::detail::os::Fd signals_;
};

}  // namespace bench
