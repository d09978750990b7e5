// Load for rpc_server. Each connection sends random keys, one request at a time, and checks every
// count in every answer. A request that is refused is sent again after a pause.
#include <algorithm>
#include <chrono>
#include <hearth/hearth.hpp>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>

#include "common/service.hpp"
#include "rpc/protocol.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using Latencies = std::vector<Clock::duration>;

struct Settings {
  std::string host = "127.0.0.1";
  std::size_t port = 7700;
  std::size_t connections = 8;
  std::size_t keys = 512;
  std::size_t seconds = 3;
};

Latencies drive(const Settings& settings, std::size_t seed, Clock::time_point end) {
  const hearth::Deadline limit{end + std::chrono::seconds{10}};
  const std::string address = settings.host + ":" + std::to_string(settings.port);
  hearth::Result<hearth::TcpStream> stream = hearth::TcpStream::connect(address);
  if (!stream) throw std::system_error{stream.error(), "cannot connect to " + address};
  hearth::BufferedReader reader{*stream, rpc::length_bytes + rpc::max_response};
  std::vector<std::uint32_t> counts(std::size_t{1} << 16U);
  std::minstd_rand random{seed};
  rpc::Bytes request;
  rpc::Bytes expected;
  Latencies latencies;
  do {
    request.clear();
    expected.clear();
    rpc::append(request, settings.keys * rpc::key_bytes, rpc::length_bytes);
    for (std::size_t i = 0; i < settings.keys; ++i) {
      const std::size_t key = random() % counts.size();
      rpc::append(request, key, rpc::key_bytes);
      rpc::append(expected, ++counts[key], rpc::count_bytes);
    }
    const Clock::time_point sent = Clock::now();
    std::span<const std::byte> answer;
    for (std::size_t refusals = 1;; ++refusals) {
      stream->write_all(request).value();
      answer = rpc::read_frame(reader).value();
      if (answer.size() != rpc::refusal_bytes) break;
      hearth::this_fiber::sleep_for(std::chrono::milliseconds{refusals * (1 + (random() % 20))})
          .value();
    }
    if (!std::ranges::equal(answer, expected)) {
      throw std::runtime_error{"the server sent a wrong answer"};
    }
    latencies.push_back(Clock::now() - sent);
  } while (Clock::now() < end);
  return latencies;
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  example::CommandLine flags{"Sends random keys to rpc_server, and checks every answer."};
  flags.add("host", "where it runs", settings.host);
  flags.add("port", "and its port", settings.port, 1, 65535);
  flags.add("connections", "how many to open", settings.connections, 1, 4096);
  flags.add("keys", "in each request", settings.keys, 1, rpc::max_request / rpc::key_bytes);
  flags.add("seconds", "how long to go on", settings.seconds, 1, 600);
  if (!flags.parse(argc, argv)) return 0;

  example::raise_descriptor_limit();
  hearth::Runtime runtime;
  const Clock::time_point start = Clock::now();
  Latencies all;
  runtime.run([&] {
    hearth::Mutex mutex;
    hearth::Scope scope;
    for (std::size_t i = 1; i <= settings.connections; ++i) {
      scope.spawn([&, i] {
        const Latencies mine = drive(settings, i, start + std::chrono::seconds{settings.seconds});
        const std::lock_guard lock{mutex};
        all.insert(all.end(), mine.begin(), mine.end());
      });
    }
    scope.join();
  });
  const std::chrono::duration<double> elapsed = Clock::now() - start;

  std::ranges::sort(all);
  const auto percentile = [&](std::size_t p) {
    return all[all.size() * p / 100] / std::chrono::microseconds{1};
  };
  std::cout << all.size() << " right answers, "
            << static_cast<long>(static_cast<double>(all.size()) / elapsed.count())
            << " a second; p50 " << percentile(50) << " us, p99 " << percentile(99) << " us\n";
  return 0;
} catch (const std::exception& error) {
  return example::complain("rpc_client", error);
}
