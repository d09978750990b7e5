// A line of a user's, run by bash. It ends with this object, and so does all that it has started.
#pragma once

#include <cstdio>
#include <fstream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "live/child.hpp"
#include "live/interrupt.hpp"
#include "os/fd.hpp"
#include "try/supervisor.hpp"

namespace bench {

// Words that go before a command, and run it as `env` does.
using Launcher = std::vector<std::string>;

class Command {
 public:
  struct Setting {
    std::string role;  // for messages, such as "the load"
    serve::Cpus cpus;
    Duration stop_limit;
    Launcher launcher{};
  };

  Command(const std::string& line, Setting setting);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command() { stop(); }

  // That of its supervisor, under which all of its processes are.
  [[nodiscard]] pid_t root() const noexcept { return supervisor_->pid(); }

  // Waits until bash has exited, or until `time`. A daemon that it has started may live on.
  std::optional<Ending> wait(Instant time, const Interrupt& interrupt);

  // Whether bash has failed, or no process is left.
  bool is_over(const Interrupt& interrupt);

  // Returns whether SIGTERM was enough.
  bool stop() noexcept;

  // Its standard output and standard error together, from their start.
  [[nodiscard]] std::ifstream output() const;

  // An error that names the command, says how it ended if it has, and shows its last output.
  [[nodiscard]] std::runtime_error failure(const std::string& what) const;

 private:
  std::string role_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> output_{std::tmpfile(), std::fclose};
  hearth::detail::os::Fd control_;
  std::unique_ptr<Child> supervisor_;
  std::optional<Ending> ending_;
};

}  // namespace bench
