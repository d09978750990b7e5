// Load for rpc_server. Each connection sends random keys, one request at a time, and checks every
// count in every answer.
#include <algorithm>
#include <charconv>
#include <chrono>
#include <hearth/hearth.hpp>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>

#include "protocol.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using Latencies = std::vector<Clock::duration>;

constexpr std::string_view usage =
    R"(usage: rpc_client [--port PORT | ADDRESS] [--connections 8] [--keys 512] [--seconds 3]

Sends requests of that many random keys to rpc_server, at 127.0.0.1:7700 unless told otherwise.
)";

struct Settings {
  std::string address = "127.0.0.1:7700";
  std::size_t connections = 8;
  std::size_t keys = 512;
  std::size_t seconds = 3;
};

std::size_t parse_number(std::string_view flag, std::string_view text, std::size_t most) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || number == 0 || number > most) {
    throw std::invalid_argument{std::string{flag} + " takes a number from 1 to " +
                                std::to_string(most)};
  }
  return number;
}

Settings parse(const std::vector<std::string>& arguments) {
  Settings settings;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& flag = arguments[i];
    if (!flag.starts_with('-')) {
      settings.address = flag;
      continue;
    }
    const std::string value = ++i < arguments.size() ? arguments[i] : "";
    if (flag == "--port") {
      settings.address = "127.0.0.1:" + value;
    } else if (flag == "--connections") {
      settings.connections = parse_number(flag, value, 4096);
    } else if (flag == "--keys") {
      settings.keys = parse_number(flag, value, rpc::max_request / rpc::key_bytes);
    } else if (flag == "--seconds") {
      settings.seconds = parse_number(flag, value, 600);
    } else {
      throw std::invalid_argument{"unknown flag " + flag + "; see --help"};
    }
  }
  return settings;
}

Latencies drive(const Settings& settings, std::size_t seed, Clock::time_point end) {
  const hearth::Deadline limit{end + std::chrono::seconds{10}};
  hearth::Result<hearth::TcpStream> stream = hearth::TcpStream::connect(settings.address);
  if (!stream) throw std::system_error{stream.error(), "cannot connect to " + settings.address};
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
    stream->write_all(request).value();
    if (!std::ranges::equal(rpc::read_frame(reader).value(), expected)) {
      throw std::runtime_error{"the server sent a wrong answer"};
    }
    latencies.push_back(Clock::now() - sent);
  } while (Clock::now() < end);
  return latencies;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments{argv + 1, argv + argc};
  if (std::ranges::count(arguments, "--help") + std::ranges::count(arguments, "-h") != 0) {
    std::cout << usage;
    return 0;
  }
  const Settings settings = parse(arguments);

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
  std::cerr << "rpc_client: " << error.what() << '\n';
  return 1;
}
