// The code of the manual, which tests/programs/test_manual.py holds to what stands here.
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <hearth/hearth.hpp>
#include <iostream>
#include <map>
#include <mutex>
#include <thread>

#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace manual {
namespace {

using namespace std::chrono_literals;

TEST(Manual, ADeadline) {
  hearth::test::Connection tcp;
  hearth::TcpStream& stream = tcp.near;
  std::array<std::byte, 16> buffer{};
  const auto give_up = [] { return true; };
  const auto gave_up = [&] {
    const hearth::Deadline limit{10ms};  // bounds every wait in this block
    const hearth::Result<std::size_t> n = stream.read(buffer);
    if (n.error() == std::errc::timed_out) return give_up();
    return false;
  };
  EXPECT_TRUE(hearth::Runtime{}.run(gave_up));
}

TEST(Manual, APoolAndARequestsContext) {
  const auto query = [](const std::string& id, std::optional<std::chrono::nanoseconds> timeout) {
    return timeout ? id : "no timeout";
  };
  const auto handle = [&](const std::string& header) {
    static hearth::BlockingPool database{{.name = "database", .threads = 16, .max_queued = 100}};
    static const hearth::Inherited<std::string> request_id;

    const auto guard = request_id.set(header);
    const hearth::Deadline limit{30s};
    auto rows = hearth::spawn({.deadline = hearth::Deadline::current()}, [&] {
      return database.run([&] { return query(*request_id.get(), hearth::Deadline::time_left()); });
    });
    return rows.join().value();
  };
  EXPECT_EQ(hearth::Runtime{}.run([&] { return handle("r1"); }), "r1");
}

TEST(Manual, ACallback) {
  using Request = std::jthread;
  const struct {
    static Request fetch(std::string& into, const std::function<void(int)>& done) {
      return Request{[&into, done] {
        into = "text";
        done(200);
      }};
    }
    static void abort(Request& request) { request.request_stop(); }
  } client;
  hearth::Runtime{}.run([&] {
    std::string page;
    Request request;
    const hearth::Result<int> status = hearth::wait_for_callback<int>(
        [&](const hearth::Promise<int>& done) {
          request = client.fetch(page, [done](int code) { done.set_value(code); });
        },
        [&] { client.abort(request); });
    EXPECT_EQ(status, 200);
    EXPECT_EQ(page, "text");
  });
}

hearth::Result<void> download(hearth::Stream& stream, const std::filesystem::path& path) {
  const hearth::Deadline limit{60s};
  hearth::Result<hearth::File> file = hearth::File::open(path);
  return file ? stream.send_file(*file) : file.error();
}

TEST(Manual, ADownload) {
  hearth::test::Scratch scratch;
  hearth::test::Connection connection;
  EXPECT_TRUE(download(connection.near, scratch.write("page", "text")));
  EXPECT_EQ(hearth::test::read_text(connection.far), "text");
  EXPECT_EQ(download(connection.near, scratch.path() / "missing").error(),
            std::errc::no_such_file_or_directory);
}

TEST(Manual, AHome) {
  struct Shard {
    hearth::Home home;
    hearth::Mutex mutex;
    std::map<int, int> counts;
  };
  std::array<Shard, 6> shards;
  const auto count = [&](int key) {
    Shard& shard = shards[std::hash<int>{}(key) % shards.size()];
    return shard.home.visit([&] {
      const std::lock_guard lock{shard.mutex};
      return ++shard.counts[key];
    });
  };
  EXPECT_EQ(hearth::Runtime{}.run([&] { return count(7) + count(7); }), 3);
}

TEST(Manual, AHedgedRequest) {
  const auto ask = [](int replica) {
    return hearth::this_fiber::sleep_for(replica == 0 ? 1h : 0h).transform([=] { return replica; });
  };
  const auto hedged = [&] {
    auto first = hearth::spawn([&] { return ask(0); });
    auto second = hearth::spawn(
        [&] { return hearth::this_fiber::sleep_for(5ms).and_then([&] { return ask(1); }); });
    return (hearth::first_of(first, second).value() == 0 ? first : second).join();
  };
  EXPECT_EQ(hearth::Runtime{}.run(hedged), 1);
}

hearth::Result<void> send_lines(hearth::Stream& stream, std::span<const std::string> lines) {
  hearth::BufferedWriter writer{stream};
  for (const std::string& line : lines) {
    if (const hearth::Result<void> added = writer.write_all(line); !added) return added;
  }
  return writer.flush();
}

hearth::Result<void> send_reply(hearth::Stream& stream, std::string_view body) {
  const std::string header = std::to_string(body.size()) + '\n';
  const std::array parts{std::as_bytes(std::span{header}), std::as_bytes(std::span{body})};
  return stream.write_all_vectored(parts);
}

TEST(Manual, SmallWrites) {
  hearth::test::Connection tcp;
  hearth::Runtime{}.run([&] {
    const std::array<std::string, 2> lines{"one\n", "two\n"};
    ASSERT_TRUE(send_lines(tcp.near, lines));
    EXPECT_EQ(hearth::test::read_text(tcp.far), "one\ntwo\n");
    ASSERT_TRUE(send_reply(tcp.near, "three"));
    EXPECT_EQ(hearth::test::read_text(tcp.far), "5\nthree");
  });
}

TEST(Manual, AServer) {
  hearth::Runtime runtime;
  auto listener = hearth::TcpListener::bind("127.0.0.1:0").value();
  auto signals = hearth::Signals::catching({SIGINT, SIGTERM}).value();
  hearth::Server server{{.max_connections = 1000, .grace = 5s}};
  const auto stopper = runtime.spawn([&] {
    signals.wait();
    server.shutdown();
  });
  const auto echo_lines = [&](hearth::TcpStream stream) {
    hearth::BufferedReader reader{stream};
    hearth::BufferedWriter writer{stream};
    while (server.while_idle([&] { return reader.peek(1); })) {
      const hearth::Deadline limit{30s};
      const hearth::Result<std::string_view> line = reader.read_line();
      if (!line || !writer.write_all(*line) || !writer.write_all("\n") || !writer.flush()) break;
    }
    stream.close_gracefully();
  };
  auto serving = runtime.spawn([&] { return server.serve(listener, echo_lines); });

  auto client = hearth::TcpStream::connect(listener.local_address()).value();
  client.write_all(hearth::test::bytes("hello\r\n"));
  EXPECT_EQ(hearth::test::read_text(client), "hello\n");
  ::kill(::getpid(), SIGTERM);
  EXPECT_EQ(hearth::test::read_text(client), "");
  client.close();
  EXPECT_TRUE(serving.join());
}

TEST(Manual, Observing) {
  const hearth::test::Scratch scratch;
  const std::filesystem::path path = scratch.path() / "trace.json";
  hearth::Runtime runtime{hearth::Options{.stall_limit = 100ms, .dump_signal = SIGUSR1}};

  runtime.start_trace();
  std::this_thread::sleep_for(10ms);
  std::ofstream{path} << runtime.stop_trace();
  EXPECT_GT(file_size(path), 100U);

  testing::internal::CaptureStderr();
  for (const hearth::FiberInfo& left : runtime.shutdown_for(5s)) std::cerr << left.to_string();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Manual, Overload) {
  const auto busy = [] { return 503; };
  const auto answer = [&] {
    static hearth::Admission admission;

    const hearth::Deadline limit{250ms};
    const auto ticket = admission.enter();
    if (!ticket) return busy();
    return 200;
  };
  EXPECT_EQ(answer(), 200);
  const hearth::Deadline passed{0s};
  EXPECT_EQ(answer(), 503);
}

TEST(Manual, ALoop) {
  std::vector<int> cells(1000);
  hearth::Runtime{}.run([&] {
    hearth::Affinity affinity;
    for (int step = 0; step < 100; ++step) {
      hearth::parallel_for(0, cells.size(), affinity, [&](std::size_t i) { ++cells[i]; }).value();
    }
  });
  EXPECT_EQ(cells, std::vector<int>(1000, 100));
}

TEST(Manual, AnHourOfRetries) {
  int tries = 0;
  const auto try_to_connect = [&] { return ++tries < 0; };
  hearth::Runtime runtime{hearth::Options{.virtual_time = hearth::VirtualTime{.seed = 7}}};
  runtime.run([&] {
    const auto began = hearth::RuntimeClock::now();
    const hearth::Deadline limit{1h};
    for (auto pause = 1s; !try_to_connect() && hearth::this_fiber::sleep_for(pause);) pause *= 2;
    EXPECT_EQ(hearth::RuntimeClock::now() - began, 1h);
  });
  EXPECT_EQ(tries, 12);
}

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): the mistake
thread_local std::string current_user;  // should be a FiberLocal

[[gnu::noinline]] void log_in(const std::string& user) { current_user = user; }
[[gnu::noinline]] std::string greeting() { return "Hello, " + current_user; }

std::string handle(const std::string& user, hearth::Mutex& sessions) {
  log_in(user);
  const std::lock_guard lock{sessions};
  return greeting();
}

TEST(Manual, AMistakeThatACheckedRunCatches) {
  for (const bool checked : {false, true}) {
    hearth::Runtime runtime{hearth::Options{.workers = 2, .checked = checked}};
    hearth::Mutex sessions;
    EXPECT_EQ(runtime.run([&] { return handle("Ada", sessions); }),
              checked ? "Hello, " : "Hello, Ada");
  }
}

}  // namespace
}  // namespace manual
