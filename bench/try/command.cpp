#include "try/command.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>
#include <deque>

#include "live/child.hpp"
#include "report/text.hpp"

namespace bench {
namespace {

std::string how_it_ended(int status) {
  if (WIFEXITED(status)) return fmt::format("It exited with status {}.", WEXITSTATUS(status));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread calls it
  return fmt::format("A signal ended it: {}.", ::strsignal(WTERMSIG(status)));
}

std::string last_lines_of(const Command& command) {
  constexpr std::size_t most_lines = 20;
  constexpr std::size_t longest = 300;
  std::deque<std::string> last;
  for_each_line(command.output(), [&](std::string_view line) {
    if (line.empty()) return;
    if (last.size() == most_lines) last.pop_front();
    last.emplace_back(line.substr(0, longest));
  });
  std::string text = last.empty() ? "It printed nothing." : "Its last output was:";
  for (const std::string& line : last) text += "\n  " + printable(line);
  return text;
}

std::vector<std::string> supervised(const std::string& line, Duration stop_limit,
                                    const std::vector<std::string>& launcher) {
  std::vector<std::string> words{std::string{this_program}, std::string{supervisor_command},
                                 fmt::format("{}ns", stop_limit.count()), "/usr/bin/env"};
  words.insert(words.end(), launcher.begin(), launcher.end());
  words.insert(words.end(), {"bash", "-c", line});
  return words;
}

}  // namespace

Command::Command(std::string role, const std::string& line, const serve::Cpus& cpus,
                 Duration stop_limit, const std::vector<std::string>& launcher)
    : role_{std::move(role)}, supervisor_{supervised(line, stop_limit, launcher), {}, cpus} {}

std::optional<Ending> Command::wait(Instant time, const Interrupt& interrupt) {
  if (ending_ || !interrupt.wait(time, supervisor_.socket())) return ending_;
  ending_ = receive<Ending>(supervisor_.socket());
  if (!ending_) throw failure("has lost its supervisor");
  if (ending_->has_lost_output) throw failure("printed more than a temporary file had room for");
  return ending_;
}

// After the ending, only the end of the stream is left to read.
bool Command::is_over(const Interrupt& interrupt) {
  const std::optional<Ending> ending = wait({}, interrupt);
  return ending && (ending->status != 0 || interrupt.wait({}, supervisor_.socket()));
}

int Command::stop() noexcept {
  if (root() == 0) return 0;
  ::shutdown(supervisor_.socket(), SHUT_WR);
  return WEXITSTATUS(supervisor_.wait());
}

std::runtime_error Command::failure(const std::string& what) const {
  const std::string ending =
      ending_ && ending_->status != 0 ? how_it_ended(ending_->status) + ' ' : "";
  return std::runtime_error{fmt::format("{} {}. {}{}", role_, what, ending, last_lines_of(*this))};
}

}  // namespace bench
