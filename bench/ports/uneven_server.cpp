// Long requests among short ones, on fibers or on a thread for each connection. A long one makes no
// call that could give way.
#include <atomic>
#include <hearth/hearth.hpp>

#include "common/service.hpp"
#include "line_server.hpp"

namespace {

// A count of steps and not a time, so that a request which shares its CPU takes longer.
void compute(std::size_t steps) {
  std::uint64_t state = 1;
  for (std::size_t step = 0; step < steps; ++step) {
    state = (state * 6364136223846793005U) + 1;
    asm volatile("" : "+r"(state));
  }
}

std::size_t steps_in_a_microsecond() {
  constexpr std::size_t steps = 1'000'000;
  auto least = std::chrono::steady_clock::duration::max();
  for (int trial = 0; trial < 20; ++trial) {
    const auto began = std::chrono::steady_clock::now();
    compute(steps);
    least = std::min(least, std::chrono::steady_clock::now() - began);
  }
  return steps / static_cast<std::size_t>(least / std::chrono::microseconds{1});
}

void serve_on_fibers(std::size_t port, const hearth::Options& options,
                     const line_server::Answer& answer) {
  auto listener = hearth::TcpListener::bind("127.0.0.1:" + std::to_string(port)).value();
  const auto converse = [&](hearth::TcpStream stream) {
    hearth::BufferedReader reader{stream, line_server::longest_line};
    while (const hearth::Result<std::string_view> line = reader.read_line()) {
      const std::string reply = answer(*line);
      if (!stream.write_all(std::as_bytes(std::span{reply}))) return;
    }
  };
  hearth::Runtime{options}.run([&] { hearth::Server{}.serve(listener, converse).value(); });
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 0;
  std::string way = "fibers";
  std::size_t short_us = 5;
  std::size_t long_us = 10'000;
  std::size_t long_every = 300;
  bool has_no_spares = false;
  example::CommandLine flags{"Answers each line after computing, now and then for long."};
  flags.add("port", "the port to listen on", port, 1, 65535);
  flags.add("way", "fibers or threads", way);
  flags.add("short-us", "how long most requests compute", short_us, 0, 1'000'000);
  flags.add("long-us", "how long the others do", long_us, 0, 1'000'000);
  flags.add("long-every", "one request in so many is long", long_every, 1, SIZE_MAX);
  flags.add("no-spares", "whether to turn spare threads off", has_no_spares);
  if (!flags.parse(argc, argv)) return 0;
  if (way != "fibers" && way != "threads")
    throw std::invalid_argument{"--way takes fibers or threads, not \"" + way + "\""};
  example::raise_descriptor_limit();

  std::atomic<std::size_t> requests = 0;
  const line_server::Answer answer = [&, pace = steps_in_a_microsecond()](std::string_view) {
    compute(pace * (++requests % long_every == 0 ? long_us : short_us));
    return std::string{"OK\n"};
  };
  if (way == "threads") line_server::serve_on_threads(port, answer);
  serve_on_fibers(port, has_no_spares ? hearth::Options{.spare_threads = 0} : hearth::Options{},
                  answer);
  return 0;
} catch (const std::exception& error) {
  return example::complain("uneven_server", error);
}
