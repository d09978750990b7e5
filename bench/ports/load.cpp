// Closed-loop load for any request/response server: each connection sends a request, waits for
// the answer, and checks it against the first that the same request got. It is a plain epoll loop
// that never spins, so that it treats every server alike.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <hearth/hearth.hpp>
#include <iostream>
#include <iterator>

#include "common/service.hpp"
#include "os/fd.hpp"
#include "ports/closed_loop.hpp"

namespace {

using namespace std::chrono_literals;
using bench::Clock;
using bench::Instant;

struct Exchange {
  std::string request;
  std::string answer;
};

struct Connection {
  void ask(std::span<const Exchange> exchanges) {
    const Exchange& exchange = exchanges[turn = (turn + 1) % exchanges.size()];
    received = 0;
    sent = Clock::now();
    const std::string& request = exchange.request;
    if (::send(fd, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) {
      throw std::runtime_error{"the server stopped reading"};
    }
  }

  void hear(std::span<const Exchange> exchanges) {
    const Exchange& exchange = exchanges[turn];
    std::array<char, 4096> buffer;
    const long count = ::recv(fd, buffer.data(), buffer.size(), 0);
    const std::string_view got{buffer.data(), static_cast<std::size_t>(std::max(count, 0L))};
    if (got.empty() || exchange.answer.compare(received, got.size(), got) != 0) {
      throw std::runtime_error{"the server hung up or answered wrongly"};
    }
    received += got.size();
    if (received < exchange.answer.size()) return;
    client->answered(sent, Clock::now());
    ask(exchanges);
  }

  hearth::TcpStream stream;
  bench::Client* client;
  std::size_t turn;
  int fd = stream.native_handle();
  std::size_t received = 0;
  Instant sent{};
};

void drive(std::vector<Connection>& connections, std::span<const Exchange> exchanges, Instant end) {
  const hearth::detail::os::Fd epoll{::epoll_create1(EPOLL_CLOEXEC)};
  for (Connection& connection : connections) {
    epoll_event event{.events = EPOLLIN, .data = {.ptr = &connection}};
    ::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, connection.fd, &event);
    connection.ask(exchanges);
  }
  for (std::array<epoll_event, 64> events{}; Clock::now() < end;) {
    const int count = ::epoll_wait(epoll.get(), events.data(), int{events.size()}, 10);
    for (const epoll_event& event :
         std::span{events}.first(static_cast<unsigned>(std::max(count, 0)))) {
      static_cast<Connection*>(event.data.ptr)->hear(exchanges);
    }
  }
}

// A server may write an answer in pieces, as cpp-httplib does its header and its body.
std::string answer_on(hearth::TcpStream& stream, const std::string& expected) {
  const hearth::Deadline limit{10s};
  std::string answer;
  for (std::array<char, 4096> piece{};
       answer.empty() || answer.find(expected) == std::string::npos;) {
    const std::size_t count = stream.read(std::as_writable_bytes(std::span{piece})).value_or(0);
    if (count == 0) throw std::runtime_error{"the answer lacks " + expected};
    answer.append(piece.data(), count);
  }
  return answer;
}

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 0;
  std::size_t pid = 0;
  std::size_t count = 64;
  std::size_t threads = 1;
  std::size_t requests = 1;
  std::chrono::milliseconds duration = 500ms;
  std::string expected;
  example::CommandLine flags{"Sends the request on standard input over and over, and prints JSON."};
  flags.add("port", "the server's, on 127.0.0.1", port, 1, 65535);
  flags.add("pid", "its process, for its CPU time", pid, 1, INT32_MAX);
  flags.add("expect", "text that the last piece of its answer must hold", expected);
  flags.add("requests", "how many of equal length the input holds, to take turns", requests, 1,
            100'000);
  flags.add("connections", "how many to open", count, 1, 100'000);
  flags.add("threads", "how many to spread them over", threads, 1, 1024);
  flags.add("duration-ms", "the measured time, after half as long again", duration);
  if (!flags.parse(argc, argv)) return 0;
  example::raise_descriptor_limit();

  const std::string input{std::istreambuf_iterator<char>{std::cin}, {}};
  const std::size_t length = input.size() / requests;
  std::vector<Exchange> exchanges;
  bench::Tally tally;
  std::vector<std::vector<Connection>> shares(threads);
  // Each is answered once before the load, a few at a time, so that no listener's queue overflows.
  constexpr std::size_t at_once = 50;
  const auto connection = [&](std::size_t i) -> Connection& {
    return shares[i % threads][i / threads];
  };
  for (std::size_t i = 0, answered = 0; i < count; ++i) {
    auto stream = hearth::TcpStream::connect("127.0.0.1:" + std::to_string(port)).value();
    const linger reset{1, 0};  // so that no port is left in TIME_WAIT
    ::setsockopt(stream.native_handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    while (exchanges.size() < requests) {
      const std::string request = input.substr(exchanges.size() * length, length);
      stream.write_all(std::as_bytes(std::span{request})).value();
      exchanges.push_back({request, answer_on(stream, expected)});
    }
    stream.write_all(std::as_bytes(std::span{exchanges.front().request})).value();
    shares[i % threads].push_back({std::move(stream), &tally.add_client(), i * requests / count});
    while (answered + (i + 1 < count ? at_once : 0) <= i) {
      answer_on(connection(answered++).stream, expected);
    }
  }

  tally.window = bench::window_of(duration);
  std::vector<std::future<void>> drivers;
  drivers.reserve(threads);
  for (auto& share : shares) {
    drivers.push_back(
        std::async(std::launch::async, [&] { drive(share, exchanges, tally.window.end); }));
  }
  const double cpus = bench::cpus_used(pid, tally.window);
  for (std::future<void>& driver : drivers) driver.get();
  bench::print_json(tally.figures(cpus, {}));
  return 0;
} catch (const std::exception& error) {
  return example::complain("port_load", error);
}
