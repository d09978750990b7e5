// hearth-bench demo: two questions, each measured until it is answered or its time is up.
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "live/comparison.hpp"
#include "report/answers.hpp"
#include "serve/bout.hpp"

namespace bench {
namespace {

constexpr Timing demo_timing{std::chrono::milliseconds{20}, std::chrono::milliseconds{40}};

Match on_placement(const Interrupt& interrupt) {
  const std::vector contenders{Contender::of({}),
                               Contender::of(hearth::Policy::parse("previous-first")),
                               Contender::named(threads_peer)};
  return compare(find_named(workloads(), "workload", "warm"), {{}, contenders, {}, demo_timing},
                 interrupt);
}

Match on_serving(const Interrupt& interrupt) {
  const auto cpus = static_cast<unsigned>(serve::own_cpus().size());
  const serve::Bout bout{{.connections = std::clamp(8 * cpus, 64U, 512U), .timing = demo_timing}};
  bout.check();
  return bout.among(
      {Contender::of({}), Contender::named("threads"), Contender::named("bare-epoll")}, interrupt);
}

struct Question {
  const char* text;
  Match (*match)(const Interrupt&);
};

constexpr auto questions = std::to_array<Question>({
    {"1. Does it pay to keep a fiber on the worker whose cache holds its data? Handlers walk their "
     "own state between short sleeps: under hearth's default policy, under one that moves a fiber "
     "whenever its worker is busy, and on real threads.",
     on_placement},
    {"2. Is it a fast server? A client in another process loads an echo server: with a fiber for "
     "each connection, a thread for each, and a bare epoll loop.",
     on_serving},
});

void conclude_demo(const Results& results) {
  const std::vector<Comparison>& found = results.comparisons;
  if (found.empty()) return;
  fmt::print("On this machine, with 99% intervals:\n");
  if (std::ranges::any_of(found, [](const Comparison& each) { return !each.warnings.empty(); }))
    print_paragraph("- ", "Mind the warnings above: with them, none of these figures is sure.");
  print_paragraph("- ", answer_on_placement(found[0]));
  if (found.size() > 1) print_paragraph("- ", answer_on_serving(found[1]));
  fmt::print("\n`hearth-bench --help` has more.\n");
}

struct DemoCommand {
  explicit DemoCommand(CLI::App& command) {
    add_duration_flag(command, "--time", "The most to spend on each of its two questions",
                      schedule.time);
    destination.add_flags(command);
    command.remove_option(command.get_option("--decisions"));
  }

  void execute() const {
    Recorder recorder{destination, demo_timing, schedule};
    const auto ask = [&](std::size_t i) {
      if (destination.is_text()) print_paragraph("", questions[i].text);
      static_cast<void>(std::fflush(stdout));
      recorder.measure(questions[i].match(recorder.interrupt));
    };
    recorder.run(questions.size(), ask, conclude_demo);
  }

  Schedule schedule{first_look, last_look, {}, is_answered, std::chrono::seconds{25}};
  Destination destination{.brief = true};
};

}  // namespace

void add_demo_command(CLI::App& app) {
  add_command<DemoCommand>(app, "demo", "Say in a few sentences what hearth gains on this machine");
}

}  // namespace bench
