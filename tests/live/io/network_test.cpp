#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>

#include "os/fd.hpp"
#include "support/race.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

constexpr std::errc was_closed = std::errc::bad_file_descriptor;

struct Ends {
  Stream reader;
  Stream writer;
};

Ends over_tcp() {
  Connection connection;
  return {std::move(connection.far), std::move(connection.near)};
}

Ends over_unix() {
  auto [first, second] = UnixStream::pair().value();
  return {std::move(first), std::move(second)};
}

Ends over_pipe() {
  Pipe pipe = Pipe::open().value();
  return {std::move(pipe.reader), std::move(pipe.writer)};
}

constexpr std::array every_stream{over_tcp, over_unix, over_pipe};

template <class Self>
struct ThroughKernel {
  static constexpr std::errc closed = was_closed;
  bool take_leftover(bool expected) { return take_eventually(static_cast<Self&>(*this), expected); }
};

HEARTH_SUITE(IoRaces, 1U, 2U, 8U);

// Half of the record is there from the start, so an interruption finds the read part-way.
template <Ends (*open)()>
struct ExactRead : ThroughKernel<ExactRead<open>> {
  ExactRead() { ends.writer.write_all(bytes("ab")); }
  std::error_code wait() {
    std::string text(4, ' ');
    const std::error_code error =
        ends.reader.read_exact(std::as_writable_bytes(std::span{text})).error();
    EXPECT_TRUE(error || text == "abcd") << text;
    return error;
  }
  void supply() { ends.writer.write_all(bytes("cd")); }
  void close() { ends.reader.close(); }
  Ends ends = open();
};

TEST_P(IoRaces, ReadExactOnEveryStream) {
  Race<ExactRead<over_tcp>>{runtime()}.run();
  Race<ExactRead<over_unix>>{runtime()}.run();
  Race<ExactRead<over_pipe>>{runtime()}.run();
}

TEST_P(IoRaces, BufferedLines) {
  struct Subject : ThroughKernel<Subject> {
    Subject() { ends.writer.write_all(bytes("one li")); }
    std::error_code wait() {
      const Result<std::string_view> line = reader.read_line();
      EXPECT_EQ(line.value_or("one line"), "one line");
      return line.error();
    }
    void supply() { ends.writer.write_all(bytes("ne\r\n")); }
    void close() { ends.reader.close(); }
    Ends ends = over_unix();
    BufferedReader<> reader{ends.reader};
  };
  Race<Subject>{runtime()}.run();
}

// The pipe starts full. The unit is the one page of room that the reader makes.
TEST_P(IoRaces, VectoredWrite) {
  struct Subject : ThroughKernel<Subject> {
    Subject() {
      while (::write(ends.writer.native_handle(), page.data(), page.size()) > 0) {
      }
    }
    std::error_code wait() {
      const std::span<const std::byte> whole = page;
      return ends.writer.write_all_vectored(std::array{whole.first(1), whole.subspan(1)}).error();
    }
    void supply() {
      std::vector<std::byte> room(page.size());
      ends.reader.read_exact(room);
    }
    void close() { ends.writer.close(); }
    std::vector<std::byte> page = pattern(static_cast<std::size_t>(::getpagesize()));
    Ends ends = over_pipe();
  };
  Race<Subject>{runtime()}.run();
}

TEST_P(IoRaces, UdpReceive) {
  struct Subject : ThroughKernel<Subject> {
    std::error_code wait() { return socket.recv({}).error(); }
    void supply() { socket.send_to(bytes("x"), socket.local_address()); }
    void close() { socket.close(); }
    UdpSocket socket = UdpSocket::bind("127.0.0.1:0").value();
  };
  Race<Subject>{runtime()}.run();
}

TEST_P(IoRaces, Accept) {
  struct OverTcp : ThroughKernel<OverTcp> {
    std::error_code wait() { return listener.accept().error(); }
    void supply() { client = TcpStream::connect(listener.local_address()).value(); }
    void close() { listener.close(); }
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    TcpStream client;
  };
  struct OverUnix : ThroughKernel<OverUnix> {
    std::error_code wait() { return listener.accept().error(); }
    void supply() { client = UnixStream::connect(name).value(); }
    void close() { listener.close(); }
    std::string name = "@hearth-test-" + std::to_string(::getpid());
    UnixListener listener = UnixListener::bind(name).value();
    UnixStream client;
  };
  Race<OverTcp>{runtime()}.run();
  Race<OverUnix>{runtime()}.run();
}

TEST_P(IoRaces, BorrowedReadiness) {
  struct Subject : ThroughKernel<Subject> {
    std::error_code wait() {
      const std::error_code error = wait_readable(ends.reader.native_handle()).error();
      char byte = 0;
      EXPECT_TRUE(error || ::read(ends.reader.native_handle(), &byte, 1) == 1);
      return error;
    }
    void supply() { ends.writer.write_all(bytes("x")); }
    Ends ends = over_pipe();
  };
  Race<Subject>{runtime()}.run();
}

HEARTH_SUITE(Network, 1U, 2U, 8U);

TEST_P(Network, VectoredWritesArriveWholeOnEveryStream) {
  const std::vector<std::byte> data = pattern(3 << 20);
  std::vector<std::span<const std::byte>> parts;
  for (std::span<const std::byte> rest = data; !rest.empty();
       rest = rest.subspan(parts.back().size())) {
    parts.push_back(rest.first(std::min(rest.size(), parts.size() % 3 * 7001)));
  }
  for (const auto open : every_stream) {
    Ends ends = open();
    auto reader = runtime().spawn([&] { return read_to_end(ends.reader) == data; });
    EXPECT_TRUE(run([&] { return ends.writer.write_all_vectored(parts); }));
    ends.writer.close();
    EXPECT_TRUE(reader.join());
  }
}

TEST_P(Network, AStreamCutShortKeepsWhatCameAndAGoneReaderRaisesNoSignal) {
  for (const auto open : every_stream) {
    run([&] {
      Ends ends = open();
      ends.writer.write_all(bytes("abc"));
      ends.writer.close();
      std::array<std::byte, 4> record{};
      EXPECT_EQ(ends.reader.read_exact(record).error(), Errc::end_of_stream);
      EXPECT_EQ(ends.reader.release().error(), std::errc::device_or_resource_busy);
      EXPECT_EQ(read_text(ends.reader), "abc");
      ends = open();
      ends.reader.close();
      while (ends.writer.write_all(bytes("x"))) this_fiber::yield();
    });
  }
}

TEST_P(Network, HalfCloseEndsOneDirection) {
  run([] {
    Connection connection;
    connection.near.write_all(bytes("question"));
    EXPECT_TRUE(connection.near.shutdown_write());
    EXPECT_EQ(read_to_end(connection.far).size(), 8U);
    connection.far.write_all(bytes("answer"));
    EXPECT_EQ(read_text(connection.near), "answer");
  });
}

TEST_P(Network, OptionsApply) {
  Connection connection;
  EXPECT_EQ(connection.near.option(IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_EQ(connection.far.option(IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_TRUE(connection.far.set_no_delay(false));
  EXPECT_EQ(connection.far.option(IPPROTO_TCP, TCP_NODELAY), 0);
  EXPECT_TRUE(connection.far.set_keep_alive(30s));
  EXPECT_EQ(connection.far.option(IPPROTO_TCP, TCP_KEEPIDLE), 30);
  connection.far.close();
  EXPECT_EQ(connection.far.set_no_delay(true).error(), was_closed);

  const TcpListener first = TcpListener::bind("127.0.0.1:0", {.reuse_port = true}).value();
  EXPECT_TRUE(TcpListener::bind(first.local_address(), {.reuse_port = true}));
  EXPECT_EQ(TcpListener::bind(first.local_address()).error(), std::errc::address_in_use);
}

TEST_P(Network, AConnectToAFullBacklogObeysItsDeadline) {
  const TcpListener listener = TcpListener::bind("127.0.0.1:0", {.backlog = 1}).value();
  const std::error_code error = run([&] {
    for (std::vector<TcpStream> queued;;) {
      const Deadline limit{5ms};
      Result<TcpStream> stream = TcpStream::connect(listener.local_address());
      if (!stream) return stream.error();
      queued.push_back(std::move(*stream));
    }
  });
  EXPECT_EQ(error, std::errc::timed_out);
}

TEST_P(Network, TcpAndUdpWorkOverBothFamilies) {
  for (const char* loopback : {"127.0.0.1:0", "[::1]:0"}) {
    Result<TcpListener> listener = TcpListener::bind(loopback);
    if (!listener && loopback[0] == '[') GTEST_SKIP() << "no IPv6 here";
    run([&] {
      const TcpStream client = TcpStream::connect(listener->local_address().to_string()).value();
      EXPECT_EQ(listener->accept().value().peer_address(), client.local_address());

      UdpSocket a = UdpSocket::bind(loopback).value();
      UdpSocket b = UdpSocket::bind(loopback).value();
      ASSERT_TRUE(a.connect(b.local_address()));
      for (const char* text : {"", "four", "too long"}) ASSERT_TRUE(a.send(bytes(text)));
      std::array<std::byte, 4> buffer{};
      for (const auto& expected : {std::pair{0UL, false}, {4UL, false}, {4UL, true}}) {
        const Datagram datagram = b.recv(buffer).value();
        EXPECT_EQ(std::pair(datagram.size, datagram.truncated), expected);
        EXPECT_EQ(datagram.from, a.local_address());
      }
      EXPECT_EQ(a.send(pattern(70'000)).error(), std::errc::message_size);
    });
  }
}

// Only `localhost` is looked up, which needs no name server.
TEST_P(Network, NamesResolveAndBadOnesAreRefusedWithoutALookup) {
  run([] {
    const TcpListener listener = TcpListener::bind("localhost:0").value();
    const std::string name = "localhost:" + std::to_string(listener.local_address().port());
    EXPECT_EQ(std::ranges::count(resolve(name).value(), listener.local_address()), 1);
    EXPECT_TRUE(TcpStream::connect(name));
    for (const char* bad :
         {"localhost", "localhost:http", "two words:80", "127.0.0.256:80", "http://localhost:80"}) {
      EXPECT_EQ(resolve(bad).error(), std::errc::invalid_argument) << bad;
    }
  });
}

// The duplicate stands for the kernel's own reference, and goes only once the bind has had to wait.
TEST_P(Network, AnAddressThatWasJustClosedCanBeBoundThoughItsSocketLingers) {
  const auto rebinds = [&](auto socket, const auto& address) {
    const auto attempt = [&] {
      const Task<int> closer =
          spawn({.worker = 0}, std::bind_front(::close, ::dup(socket.native_handle())));
      socket.close();
      return decltype(socket)::bind(address).has_value();
    };
    return runtime().spawn({.worker = 0}, attempt).join();
  };
  TcpListener tcp = TcpListener::bind(own_loopback()).value();
  UdpSocket udp = UdpSocket::bind(own_loopback()).value();
  const std::array addresses{tcp.local_address(), udp.local_address()};
  const std::string name = "@hearth-test-" + std::to_string(::getpid());
  EXPECT_TRUE(rebinds(std::move(tcp), addresses[0]));
  EXPECT_TRUE(rebinds(std::move(udp), addresses[1]));
  EXPECT_TRUE(rebinds(UnixListener::bind(name).value(), name));
}

// A byte that is taken straight back makes the worker look at the socket and go on sleeping.
TEST_P(Network, ThePeerSeesACloseThatMeetsAParkedWorker) {
  for (int i = 0; i < scaled(2000); ++i) {
    UnixStream near;
    UnixStream far;
    std::tie(near, far) = UnixStream::pair().value();
    run([&] {
      const Deadline limit{20us};
      EXPECT_EQ(read_text(far).error(), std::errc::timed_out);
    });
    compute_for(100us);
    near.write_all(bytes("x")).value();
    ASSERT_EQ(read_text(far), "x");
    compute_for((i % 300) * 100ns);
    far.close();
    const Deadline limit{10s};
    ASSERT_EQ(read_text(near), "");
  }
}

TEST_P(Network, AUnixListenerOwnsItsFile) {
  const Scratch scratch;
  const std::string path = scratch.path() / "socket";
  run([&] {
    UnixListener listener = UnixListener::bind(path).value();
    EXPECT_EQ(UnixListener::bind(path).error(), std::errc::address_in_use);
    UnixStream::connect(path).value().write_all(bytes("hello"));
    UnixStream accepted = listener.accept().value();
    EXPECT_EQ(read_text(accepted), "hello");
    listener.close();
    EXPECT_EQ(UnixStream::connect(path).error(), std::errc::no_such_file_or_directory);
    EXPECT_EQ(UnixListener::bind(std::string(108, 'x')).error(), std::errc::filename_too_long);
  });
}

TEST_P(Network, ADescriptorIsReleasedFromUnderAReaderAndAdoptedAgain) {
  run([] {
    Connection connection;
    for (int round = 0; round < 20; ++round) {
      auto reader = spawn([&] { return read_text(connection.far).error(); });
      this_fiber::sleep_for(round * 5us);
      const int fd = connection.far.release().value();
      EXPECT_EQ(reader.join(), was_closed);
      EXPECT_EQ(::fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
      EXPECT_EQ(UdpSocket::adopt(fd).error(), std::errc::wrong_protocol_type);
      EXPECT_EQ(UnixStream::adopt(fd).error(), std::errc::address_family_not_supported);
      EXPECT_FALSE(TcpListener::adopt(fd));
      connection.far = TcpStream::adopt(fd).value();
      const auto writer = spawn([&] { connection.near.write_all(bytes("still here")); });
      ASSERT_EQ(read_text(connection.far), "still here");
    }
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    EXPECT_EQ(TcpListener::adopt(listener.release().value()).value().local_address(),
              listener.local_address());
    EXPECT_EQ(Stream::adopt(-1).error(), was_closed);
  });
}

TEST_P(Network, AReleaseThatRacesAnExactReadLosesNoByte) {
  for (int round = 0; round < 50; ++round) {
    Ends ends = over_unix();
    ends.writer.write_all(bytes("ab"));
    std::array<std::byte, 4> record{};
    auto reader = runtime().spawn([&] { return ends.reader.read_exact(record); });
    compute_for(round * 2us);
    const Result<int> released = ends.reader.release();
    reader.cancel();
    EXPECT_FALSE(reader.join());
    if (released) ends.reader = Stream::adopt(*released).value();
    ASSERT_EQ(read_text(ends.reader), "ab");
  }
}

TEST_P(Network, ReadinessCoversSeveralBlockingDescriptors) {
  run([] {
    const Ends quiet = over_pipe();
    Ends used = over_unix();
    const detail::os::Fd borrowed{used.reader.release().value()};
    EXPECT_TRUE(wait_writable(borrowed.get()));
    std::array watched{pollfd{quiet.reader.native_handle(), POLLIN, 0},
                       pollfd{borrowed.get(), POLLPRI, 0}, pollfd{borrowed.get(), POLLIN, 0}};
    const auto writer =
        spawn([&] { this_fiber::sleep_for(200us), used.writer.write_all(bytes("x")); });
    EXPECT_EQ(wait_ready(watched), 1U);
    EXPECT_EQ(watched[2].revents, POLLIN);
    EXPECT_TRUE(wait_readable(borrowed.get())) << "the byte is still there";
    EXPECT_EQ(wait_readable(1 << 20).error(), was_closed);
  });
}

TEST_P(Network, ABufferedReaderKeepsToItsLimit) {
  run([] {
    Ends ends = over_unix();
    BufferedReader reader{ends.reader, 8};
    const auto writer = spawn([&] {
      for (const char c : std::string_view{"a\r\n\nkey::1234too long a line"})
        ends.writer.write_all(bytes({&c, 1})), this_fiber::yield();
      ends.writer.close();
    });
    EXPECT_EQ(reader.read_line(), "a");
    EXPECT_EQ(reader.read_line(), "");
    EXPECT_EQ(reader.read_until("::"), "key");
    EXPECT_EQ(reader.read_exact(9).error(), std::errc::message_size);
    EXPECT_TRUE(std::ranges::equal(reader.read_exact(4).value(), bytes("1234")));
    EXPECT_EQ(reader.read_line().error(), std::errc::message_size);
    EXPECT_EQ(read_text(reader), "too long");
    EXPECT_EQ(reader.read_line().error(), Errc::end_of_stream);
    EXPECT_EQ(reader.buffered().size(), 7U);
  });
}

TEST_P(Network, ABufferedWriterLosesNothingToDeadlines) {
  Ends ends = over_pipe();
  const std::vector<std::byte> data = pattern(1'000'000);
  Event timed_out;
  auto reader =
      runtime().spawn([&] { return timed_out.wait() && read_to_end(ends.reader) == data; });
  run([&] {
    BufferedWriter writer{ends.writer, 100'000};
    for (std::span<const std::byte> rest = data; !rest.empty();) {
      EXPECT_LE(writer.buffered().size(), 100'000U);
      const Deadline limit{20us};
      writer.write_all(rest.first(1000)) ? void(rest = rest.subspan(1000)) : timed_out.set();
    }
    EXPECT_TRUE(writer.flush());
    ends.writer.close();
  });
  EXPECT_TRUE(reader.join());
}

}  // namespace
}  // namespace hearth::test
