// Open-loop load for the catalog: requests fall due at random whatever the server does, and each is
// timed from then. One that finds no connection free waits up to a second for one. It prints a line
// of JSON for each request: when it fell due and how long it took, in seconds, and its answer's
// first letter.
#include <fmt/format.h>

#include <deque>
#include <hearth/hearth.hpp>
#include <random>

#include "common/service.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Request {
  Seconds due;
  Seconds took{};
  char answer = '-';
};

// Each phase is RATE:SECONDS.
std::deque<Request> schedule(const std::vector<std::string>& phases, std::size_t seed) {
  std::mt19937_64 random{seed};
  std::deque<Request> requests;
  double began = 0;
  for (const std::string& phase : phases) {
    std::exponential_distribution<double> gap{std::stod(phase)};
    const double end = began + std::stod(phase.substr(phase.find(':') + 1));
    for (double at = began; (at += gap(random)) < end;) requests.push_back({Seconds{at}});
    began = end;
  }
  return requests;
}

hearth::Result<char> ask(hearth::TcpStream& stream) {
  std::array<char, 256> line{};
  return stream.write_all(std::as_bytes(std::span{std::string_view{"7\n"}}))
      .and_then([&] { return stream.read(std::as_writable_bytes(std::span{line})); })
      .transform([&](std::size_t count) { return count != 0 ? line[0] : '-'; });
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 0;
  std::size_t connections = 2000;
  std::size_t seed = 1;
  std::vector<std::string> phases;
  example::CommandLine flags{"Asks catalog_server for one product at random times."};
  flags.add("port", "the server's, on 127.0.0.1", port, 1, 65535);
  flags.add("connections", "how many to open", connections, 1, 100'000);
  flags.add("seed", "of the times", seed, 0, SIZE_MAX);
  flags.add("phase", "RATE:SECONDS; repeat it for each", phases);
  if (!flags.parse(argc, argv)) return 0;
  example::raise_descriptor_limit();

  std::deque<Request> requests = schedule(phases, seed);
  hearth::Runtime runtime{{.spare_threads = 0}};  // the load is the same whatever the defaults
  runtime.run([&] {
    hearth::Channel<hearth::TcpStream> idle{connections};
    for (std::size_t i = 0; i < connections; ++i)
      idle.send(hearth::TcpStream::connect("127.0.0.1:" + std::to_string(port)).value()).value();
    const auto began = Clock::now() + 100ms;
    hearth::Scope scope;
    for (Request& request : requests) {
      const auto due = began + std::chrono::duration_cast<Clock::duration>(request.due);
      hearth::this_fiber::sleep_until(due).value();
      hearth::Result<hearth::TcpStream> free = idle.recv_for(due + 1s - Clock::now());
      if (!free) continue;
      scope.spawn([&, due, stream = std::move(*free)]() mutable {
        request.answer = ask(stream).value();
        request.took = Clock::now() - due;
        idle.send(std::move(stream)).value();
      });
    }
    scope.join();
  });
  for (const Request& request : requests) {
    fmt::print("[{:.6f}, {:.6f}, \"{}\"]\n", request.due.count(), request.took.count(),
               request.answer);
  }
  return 0;
} catch (const std::exception& error) {
  return example::complain("open_load", error);
}
