// hearth-bench demo: two questions, each measured until it is answered or its time is up.
#include <fmt/format.h>

#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/recorder.hpp"
#include "live/comparison.hpp"
#include "report/answers.hpp"
#include "serve/bout.hpp"

namespace bench {
namespace {

constexpr Timing demo_timing{std::chrono::milliseconds{20}, std::chrono::milliseconds{40}};

struct DemoCommand {
  Duration time = std::chrono::seconds{25};
  Destination destination{.brief = true};
};

using Measure = std::function<void(const Interrupt&, const GoOn&, Comparison&)>;

void measure_placement(const Interrupt& interrupt, const GoOn& go_on, Comparison& result) {
  const Experiment experiment{
      .options = {},
      .policies = {hearth::Policy{}, hearth::Policy::parse("previous-first")},
      .peers = {find_named(peers(), "peer", threads_peer)},
      .parameters = {},
      .timing = demo_timing};
  compare(find_named(live_workloads(), "workload", "warm"), experiment, interrupt, go_on, result);
}

void measure_serving(const Interrupt& interrupt, const GoOn& go_on, Comparison& result) {
  using serve::Server;
  const std::array servers{Server::hearth({}, std::nullopt),
                           Server::of(find_named(peers(), "peer", "threads")),
                           Server::of(find_named(peers(), "peer", "bare-epoll"))};
  const auto connections =
      static_cast<unsigned>(std::clamp<std::size_t>(8 * serve::own_cpus().size(), 64, 512));
  serve::Bout{"shared", {}, {serve::traffics.front(), connections, {}, demo_timing}}.hold(
      servers, interrupt, go_on, result);
}

void ask(const std::string& question, const Measure& measure, const DemoCommand& command,
         Recorder& recorder) {
  if (command.destination.is_text()) {
    print_paragraph("", question);
    static_cast<void>(std::fflush(stdout));
  }
  const Instant limit = Clock::now() + command.time;
  recorder.measure("", [&](Comparison& result, const GoOn& has_rounds_left) {
    const auto go_on = [&](unsigned rounds) {
      if (rounds > 0 && Clock::now() >= limit) return false;
      return !(is_a_look(rounds) && is_answered(result)) && has_rounds_left(rounds);
    };
    measure(recorder.interrupt, go_on, result);
  });
}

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

void execute_demo(const DemoCommand& command) {
  Recorder recorder{command.destination, demo_timing, {last_look}};
  recorder.run(
      [&] {
        ask("1. Does it pay to keep a fiber on the worker whose cache holds its data? Handlers "
            "walk their own state between short sleeps: under hearth's default policy, under one "
            "that moves a fiber whenever its worker is busy, and on real threads.",
            measure_placement, command, recorder);
        ask("2. Is it a fast server? A client in another process loads an echo server: with a "
            "fiber for each connection, a thread for each, and a bare epoll loop.",
            measure_serving, command, recorder);
      },
      conclude_demo);
}

}  // namespace

void add_demo_command(CLI::App& app) {
  const auto state = std::make_shared<DemoCommand>();
  CLI::App& command =
      *app.add_subcommand("demo", "Say in a few sentences what hearth gains on this machine");
  add_duration_flag(command, "--time", "The most to spend on each of its two questions",
                    state->time, std::chrono::milliseconds{1});
  state->destination.add_flags(command);
  command.remove_option(command.get_option("--decisions"));
  command.callback([state] { execute_demo(*state); });
}

}  // namespace bench
