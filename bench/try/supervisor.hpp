// The process that stands between hearth-bench and a user's command, so that nothing is left
// behind.
//
// It adopts whatever the command starts, daemons too, and has a session of its own, out of Ctrl-C's
// reach. Its standard input is a socket to hearth-bench. It sends an Ending there when the command
// exits, and exits itself when no process is left under it. When the other end is shut down, or is
// closed because hearth-bench has died, it ends those processes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/units.hpp"

namespace bench {

// `hearth-bench supervise TIMEOUT WORDS...`, which is no command for people.
inline constexpr std::string_view supervisor_command = "supervise";

struct Ending {
  int status;  // as waitpid() gives it
  Duration elapsed;
  Duration cpu;
  bool has_lost_output;  // so far
};

// The bits of the supervisor's exit status. A server goes on printing after its Ending has been
// read, or has none until it is stopped, so only this status covers all of its output.
inline constexpr int had_to_kill = 2;  // since SIGTERM was not enough
inline constexpr int lost_output = 4;  // since the temporary file could not take it

// `timeout` is the time between SIGTERM and SIGKILL.
[[noreturn]] void supervise(Duration timeout, std::vector<std::string> words);

}  // namespace bench
