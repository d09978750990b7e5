// hearth-run, which becomes another program as env does, with hearth preloaded.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <span>
#include <stdexcept>
#include <system_error>

#include "api/settings.hpp"
#include "os/error.hpp"
#include "run/environment.hpp"
#include "run/executable.hpp"
#include "text/text.hpp"
#include "threads/report.hpp"

namespace hearth::detail {
namespace {

constexpr int own_failure = 125;
constexpr int cannot_run = 126;
constexpr int not_found = 127;

constexpr std::string_view help = R"(usage: hearth-run [--stats] [--] PROGRAM [ARGS...]

Becomes PROGRAM, with its threads, and those of its children, running as fibers.

  --stats    at exit, say which threads ran as fibers, and what sent them back to the kernel
  --help     print this text
  --version  print hearth's version

HEARTH_WORKERS and the other HEARTH_* variables apply. A program that hearth cannot run this way
runs on kernel threads, and a line on the standard error says why.

The exit status is that of PROGRAM, or else 125 if hearth-run itself fails, 126 if PROGRAM cannot be
run, and 127 if it is not found.
)";

int print(std::string_view text) {
  if (!(std::cout << text << std::flush)) os::fail(errno, "cannot write to the standard output");
  return 0;
}

void tell(const std::string& text) { std::cerr << "hearth-run: " + text + '\n'; }

int explain_failure(const std::string& name, int error) {
  std::string why = std::generic_category().message(error);
  const std::optional<std::filesystem::path> file = find_program(name);
  std::error_code ignored;
  if (const auto interpreter = file ? missing_interpreter_of(*file) : std::nullopt) {
    why = "its interpreter " + text::quote(*interpreter) + " does not exist";
  } else if (name.find('/') == std::string::npos) {
    if (error == ENOENT) why = "there is no such program on the PATH";
  } else if (std::filesystem::is_directory(name, ignored)) {
    why = "it is a directory";
  }
  tell("cannot run " + text::quote(name) + ": " + why);
  return error == ENOENT ? not_found : cannot_run;
}

// The check has to look at the machine, which takes as long as the rest of hearth-run.
void check_variables() {
  char* const* each = environ;
  while (*each != nullptr && !std::string_view{*each}.starts_with("HEARTH_")) ++each;
  if (*each == nullptr) return;
  static_cast<void>(settings_from(Options{}));
  const char* value = std::getenv("HEARTH_STATS");  // NOLINT(concurrency-mt-unsafe): one thread
  if (value != nullptr && !reports::asks_for_statistics(value).has_value())
    throw std::invalid_argument{"HEARTH_STATS is " + text::quote(value) + ": choose on or off"};
}

// A null follows `command`.
int become(std::span<char*> command, bool wants_statistics) {
  check_variables();
  const std::string name = command.front();
  const std::optional<std::filesystem::path> file = find_program(name);
  if (const auto obstacle = file ? obstacle_in(*file) : std::nullopt) {
    if (!missing_interpreter_of(*file))
      tell(text::quote(name) + " runs without hearth, since " + *obstacle);
    remove_preload();
  } else {
    add_preload();
    if (wants_statistics) ask_for_statistics();
  }
  ::execvp(name.c_str(), command.data());
  return explain_failure(name, errno);
}

int run(std::span<char*> arguments) {
  bool wants_statistics = false;
  while (!arguments.empty() && std::string_view{arguments.front()}.starts_with('-')) {
    const std::string_view option = arguments.front();
    arguments = arguments.subspan(1);
    if (option == "--") break;
    if (option == "--help" || option == "-h") return print(help);
    if (option == "--version") return print("hearth-run " HEARTH_VERSION "\n");
    if (option != "--stats") {
      throw std::invalid_argument{"there is no option " + text::quote(option) +
                                  "; see hearth-run --help"};
    }
    wants_statistics = true;
  }
  if (arguments.empty())
    throw std::invalid_argument{"name a program to run; see hearth-run --help"};
  return become(arguments, wants_statistics);
}

}  // namespace
}  // namespace hearth::detail

int main(int count, char** arguments) try {
  return hearth::detail::run({arguments + std::min(count, 1), arguments + count});
} catch (const std::exception& error) {
  hearth::detail::tell(hearth::detail::os::without_prefix(error));
  return hearth::detail::own_failure;
}
