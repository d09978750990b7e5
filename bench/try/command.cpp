#include "try/command.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "live/installed.hpp"
#include "live/stage.hpp"
#include "report/prose.hpp"
#include "try/lines.hpp"

namespace bench {
namespace {

std::string how_it_ended(int status) {
  if (WIFEXITED(status)) return fmt::format("It exited with status {}.", WEXITSTATUS(status));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread calls it
  return fmt::format("A signal ended it: {}.", ::strsignal(WTERMSIG(status)));
}

std::string last_lines_of(std::ifstream output) {
  constexpr std::size_t most_lines = 20;
  constexpr std::size_t longest = 300;
  std::deque<std::string> last;
  for_each_line(output, [&](std::string_view line) {
    if (line.empty()) return;
    if (last.size() == most_lines) last.pop_front();
    last.emplace_back(line.substr(0, longest));
  });
  std::string text = last.empty() ? "It printed nothing." : "Its last output was:";
  for (const std::string& line : last) text += "\n  " + printable(line);
  return text;
}

}  // namespace

Command::Command(const std::string& line, Setting setting) : role_{std::move(setting.role)} {
  if (!output_) throw std::system_error{errno, std::generic_category(), "a temporary file"};
  const int output = ::fileno(output_.get());
  ::fcntl(output, F_SETFD, FD_CLOEXEC);
  const std::array<int, 2> ends = open_link(Link::unix_socket);
  control_ = hearth::detail::os::Fd{ends[0]};
  const hearth::detail::os::Fd theirs{ends[1]};

  std::vector<std::string> words{std::string{this_program}, std::string{supervisor_command},
                                 fmt::format("{}ns", setting.stop_limit.count()), "/usr/bin/env"};
  words.insert(words.end(), setting.launcher.begin(), setting.launcher.end());
  words.insert(words.end(), {"bash", "-c", line});
  supervisor_ =
      std::make_unique<Child>(std::move(words), std::initializer_list{theirs.get(), output, output},
                              std::vector<std::string>{}, setting.cpus);
}

std::optional<Ending> Command::wait(Instant time, const Interrupt& interrupt) {
  if (ending_ || !interrupt.wait(time, control_.get())) return ending_;
  Ending ending{};
  if (::recv(control_.get(), &ending, sizeof ending, MSG_WAITALL) != sizeof ending)
    throw failure("has lost its supervisor");
  if (ending.has_lost_output) throw failure("printed more than a temporary file had room for");
  return ending_ = ending;
}

// After the ending, only the end of the stream is left to read.
bool Command::is_over(const Interrupt& interrupt) {
  const std::optional<Ending> ending = wait({}, interrupt);
  return ending && (ending->status != 0 || interrupt.wait({}, control_.get()));
}

bool Command::stop() noexcept {
  if (root() == 0) return true;
  ::shutdown(control_.get(), SHUT_WR);
  return WEXITSTATUS(supervisor_->wait()) != had_to_kill;
}

std::ifstream Command::output() const {
  return std::ifstream{fmt::format("/proc/self/fd/{}", ::fileno(output_.get()))};
}

std::runtime_error Command::failure(const std::string& what) const {
  const std::string ending =
      ending_ && ending_->status != 0 ? how_it_ended(ending_->status) + ' ' : "";
  return std::runtime_error{
      fmt::format("{} {}. {}{}", role_, what, ending, last_lines_of(output()))};
}

}  // namespace bench
