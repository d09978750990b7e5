#include "try/trial.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <random>
#include <stdexcept>
#include <system_error>

#include "os/fd.hpp"
#include "report/text.hpp"
#include "try/processes.hpp"

namespace bench {
namespace {

constexpr std::string_view port_mark = "{port}";

// It lies below Linux's default range of ephemeral ports, any of which the kernel could give to
// another socket before the server has bound it.
std::uint16_t free_port() {
  constexpr int attempts = 100;
  std::random_device source;
  std::uniform_int_distribution<std::uint16_t> ports{20'000, 32'767};
  const hearth::detail::os::Fd probe{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!probe) throw std::system_error{errno, std::generic_category(), "cannot open a socket"};
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const std::uint16_t port = ports(source);
    if (listens(::getpid(), port)) continue;  // perhaps at another address
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    if (::bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      return port;
    if (errno != EADDRINUSE)
      throw std::system_error{errno, std::generic_category(), "cannot bind a port"};
  }
  throw std::runtime_error{"cannot find a free port"};
}

// Each of hearth's messages begins with its name, perhaps after a line that the program has not
// ended, and goes on in indented lines. That on the command's own shell says nothing. The last are
// kept, since a server usually outlasts its children.
std::string hearths_report_in(const Command& command) {
  constexpr std::size_t most_messages = 8;
  constexpr std::size_t longest = 16'384;
  std::deque<std::string> messages;
  std::size_t count = 0;
  bool is_inside = false;
  for_each_line(command.output(), [&](const std::string& line) {
    const bool goes_on = is_inside && line.starts_with("  ");
    const std::size_t begin = goes_on ? 0 : line.find("hearth: ");
    is_inside = begin != std::string::npos && !line.substr(begin).starts_with("hearth: bash (");
    if (!is_inside) return;
    if (!goes_on) {
      if (++count > most_messages) messages.pop_front();
      messages.emplace_back();
    }
    if (messages.back().size() < longest) messages.back() += line.substr(begin) + '\n';
  });
  if (count > most_messages) {
    messages.push_front(
        fmt::format("These are the last {} of {} reports.\n", most_messages, count));
  }
  return fmt::to_string(fmt::join(messages, ""));
}

class Round {
 public:
  Round(const Trial& trial, const Contender& contender, const Interrupt& interrupt,
        std::vector<std::string>& warnings, bool with_stats)
      : trial_{trial},
        contender_{contender},
        interrupt_{interrupt},
        warnings_{warnings},
        subject_{role(contender.load.empty() ? "the program" : "the server"),
                 with_port(contender.command), trial.layout.server, trial.stop_limit,
                 launcher(with_stats)} {}

  void run() {
    if (contender_.load.empty()) {
      ending_ = finish(subject_);
      cpu_ = ending_.cpu;
      return;
    }
    await_server();
    if (!trial_.before.empty()) {
      Command before{role("the command of --before"), with_port(trial_.before),
                     trial_.layout.client, trial_.stop_limit};
      finish(before);
    }
    const Duration cpu_before = cpu_time_under(subject_.root());
    ending_ = finish(load_.emplace(role("the load"), with_port(contender_.load),
                                   trial_.layout.client, trial_.stop_limit));
    cpu_ = std::max(cpu_time_under(subject_.root()) - cpu_before, Duration::zero());
    if (!is_listening()) throw subject_.failure("stopped listening under its load");
    if (is_launched() && !any_loads(subject_.root(), "libhearth-run")) {
      warn(
          "The server ran without hearth, so it is compared with itself. It is linked statically, "
          "is setuid, or was started without LD_PRELOAD.");
    }
  }

  [[nodiscard]] Figures figures() const {
    const Command& command = load_ ? *load_ : subject_;
    const auto time = [&](const std::optional<Pattern>& pattern) {
      return pattern ? pattern->time_in(command, trial_.time_unit) : Duration::zero();
    };
    const Duration took = trial_.took ? trial_.took->time_in(command, "s") : ending_.elapsed;
    if (took == Duration::zero()) throw command.failure("took too little time to measure");
    Figures figures;
    figures.throughput = trial_.rate ? trial_.rate->rate_in(command) : 1 / seconds(took);
    // On hearth that is a finding, and anywhere else a mistake.
    if (figures.throughput == 0 && !contender_.is_hearth)
      throw command.failure("printed a rate of zero, so nothing was answered");
    figures.p50 = time(trial_.p50);
    figures.p99 = time(trial_.p99);
    figures.longest_pause = time(trial_.longest_pause);
    figures.set_cpus(seconds(cpu_) / seconds(ending_.elapsed));
    if (trial_.cpu_time && figures.throughput > 0) figures.cpu_per_request = time(trial_.cpu_time);
    return figures;
  }

  // Returns whether all of the subject's output was kept.
  bool stop() {
    const int status = subject_.stop();
    if ((status & had_to_kill) != 0) {
      warn(fmt::format("With {}, the server had to be killed {} after SIGTERM (--stop-limit).",
                       contender_.name, format_duration(trial_.stop_limit)));
    }
    if ((status & lost_output) != 0) {
      warn(fmt::format("With {}, the server printed more than a temporary file had room for.",
                       contender_.name));
    }
    interrupt_.wait({});
    return (status & lost_output) == 0;
  }

  [[nodiscard]] std::string report() const { return hearths_report_in(subject_); }

 private:
  void warn(const std::string& warning) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
  }

  [[nodiscard]] bool knows_port() const {
    return contender_.command.find(port_mark) != std::string::npos;
  }

  [[nodiscard]] bool is_listening() const {
    return listens(subject_.root(), knows_port() ? std::optional{port_} : std::nullopt);
  }

  void await_server() {
    const Instant limit = Clock::now() + trial_.start_limit;
    while (!is_listening()) {
      if (subject_.is_over(interrupt_)) throw subject_.failure("did not start");
      if (Clock::now() > limit) {
        throw subject_.failure(
            fmt::format("did not listen on {} within {} (--start-limit)",
                        knows_port() ? fmt::format("port {}", port_) : "any socket",
                        format_duration(trial_.start_limit)));
      }
      interrupt_.wait(Clock::now() + std::chrono::milliseconds{10});
    }
  }

  // A client most often fails because its server has, which may take a moment to show.
  Ending finish(Command& command) {
    constexpr std::chrono::milliseconds moment{200};
    const Instant limit = Clock::now() + trial_.load_limit;
    const bool has_server = &command != &subject_;
    std::optional<Ending> ending;
    do {
      ending = command.wait(std::min(limit, Clock::now() + moment), interrupt_);
      if (has_server && ending && ending->status != 0)
        subject_.wait(Clock::now() + moment, interrupt_);
      if (has_server && subject_.is_over(interrupt_))
        throw subject_.failure("ended under its load");
    } while (!ending && Clock::now() < limit);

    if (!ending) {
      throw command.failure(
          fmt::format("did not end within {} (--load-limit)", format_duration(trial_.load_limit)));
    }
    if (ending->status != 0) throw command.failure("failed");
    return *ending;
  }

  [[nodiscard]] std::string with_port(std::string line) const {
    for (std::size_t at = 0; (at = line.find(port_mark)) != std::string::npos;)
      line.replace(at, port_mark.size(), std::to_string(port_));
    return line;
  }

  [[nodiscard]] std::string role(std::string_view part) const {
    return fmt::format("with {}, {}", contender_.name, part);
  }

  [[nodiscard]] bool is_launched() const {
    return contender_.is_hearth && !trial_.launcher.empty();
  }

  [[nodiscard]] std::vector<std::string> launcher(bool with_stats) const {
    std::vector<std::string> words = contender_.variables;
    if (is_launched()) words.push_back(trial_.launcher);
    if (with_stats) words.emplace_back("--stats");
    return words;
  }

  const Trial& trial_;
  const Contender& contender_;
  const Interrupt& interrupt_;
  std::vector<std::string>& warnings_;
  std::uint16_t port_ = free_port();
  Command subject_;
  std::optional<Command> load_;
  Ending ending_{};  // of the load, or else of the program
  Duration cpu_{};   // that the subject used meanwhile
};

}  // namespace

Figures Trial::run(const Turn& turn, const Interrupt& interrupt) const {
  Round round{*this, turn.contender, interrupt, turn.warnings, false};
  round.run();
  const Figures figures = round.figures();
  round.stop();
  return figures;
}

std::string Trial::explain(const Contender& contender, const Interrupt& interrupt,
                           std::vector<std::string>& warnings) const {
  Round round{*this, contender, interrupt, warnings, true};
  round.run();
  if (!round.stop()) return "The report was lost with the end of the server's output.\n";
  if (std::string report = round.report(); !report.empty()) return report;
  return "There is no report. The server starts no thread, sends its standard error elsewhere, "
         "had\n"
         "to be killed, or is one that hearth-run cannot enter, such as a statically linked one.\n";
}

}  // namespace bench
