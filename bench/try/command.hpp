// A line of a user's, run by bash. It ends with this object, and so does all that it has started.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "live/child.hpp"
#include "live/interrupt.hpp"
#include "try/supervisor.hpp"

namespace bench {

class Command {
 public:
  // `role` is for messages, such as "the load". The words of `launcher` go before bash, as `env`
  // takes them.
  Command(std::string role, const std::string& line, const serve::Cpus& cpus, Duration stop_limit,
          const std::vector<std::string>& launcher = {});
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command() { stop(); }

  // That of its supervisor, under which all of its processes are.
  [[nodiscard]] pid_t root() const noexcept { return supervisor_.pid(); }

  // Waits until bash has exited, or until `time`. A daemon that it has started may live on.
  std::optional<Ending> wait(Instant time, const Interrupt& interrupt);

  // Whether bash has failed, or no process is left.
  bool is_over(const Interrupt& interrupt);

  // Returns the exit status of its supervisor.
  int stop() noexcept;

  // Its standard output and standard error together, from their start.
  [[nodiscard]] std::ifstream output() const { return supervisor_.output(); }

  // An error that names the command, says how it ended if it has, and shows its last output.
  [[nodiscard]] std::runtime_error failure(const std::string& what) const;

 private:
  std::string role_;
  Child supervisor_;
  std::optional<Ending> ending_;
};

}  // namespace bench
