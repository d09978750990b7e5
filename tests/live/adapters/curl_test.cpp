// CurlSession and SIGPIPE. Whether libcurl's own writes raise it depends on its version, so here
// its callbacks raise it, from inside each of its calls.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <hearth/adapters/curl.hpp>

#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

class Curl : public Live {
 public:
  ~Curl() override {
    curl_easy_cleanup(easy);
    static_cast<void>(std::signal(SIGPIPE, handler_before));
  }

 protected:
  Curl() {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    easy = curl_easy_init();
    broken.reader.close();
    const std::string url = "http://" + listener.local_address().to_string();
    curl_easy_setopt(easy, CURLOPT_URL, url.c_str());
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &on_data);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, this);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, &on_close);
  }

  static std::size_t on_data(char* /*data*/, std::size_t /*one*/, std::size_t size, void* self) {
    static_cast<Curl*>(self)->raise_sigpipe();
    return size;
  }

  static int on_close(void* self, curl_socket_t socket) {
    static_cast<Curl*>(self)->raise_sigpipe();
    return ::close(socket);
  }

  void raise_sigpipe() {
    if (::write(broken.writer.native_handle(), "x", 1) < 0) ++raised;
  }

  TcpStream take_request() {
    TcpStream stream = listener.accept().value();
    EXPECT_TRUE(BufferedReader{stream}.read_until("\r\n\r\n"));
    return stream;
  }

  Task<TcpStream> answer() {
    return runtime().spawn([this] {
      TcpStream stream = take_request();
      stream.write_all(bytes("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n!"));
      return stream;
    });
  }

  static bool sigpipe_is_blocked() {
    sigset_t mask;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, SIGPIPE) == 1;
  }

  sighandler_t handler_before = std::signal(SIGPIPE, SIG_DFL);  // which ends the process
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  Pipe broken = Pipe::open().value();
  std::atomic<int> raised = 0;
  CURL* easy = nullptr;
};

INSTANTIATE_TEST_SUITE_P(, Curl, on_workers(2U), testing::PrintToStringParamName());

TEST_P(Curl, NeitherATransferNorTheEndOfASessionRaisesSigpipe) {
  const auto transfer = [&] {
    raised = 0;
    Task<TcpStream> server = answer();
    {
      CurlSession session;
      EXPECT_TRUE(session.perform(easy));
      EXPECT_EQ(raised, 1);
    }
    EXPECT_EQ(raised, 2);
    server.join();
  };
  run(transfer);
  transfer();
  EXPECT_FALSE(sigpipe_is_blocked());
  EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
}

TEST_P(Curl, NorDoesATransferThatIsAbandoned) {
  CurlSession session;
  auto transfer = runtime().spawn([&] { return session.perform(easy); });
  const TcpStream silent = take_request();
  transfer.cancel();
  EXPECT_EQ(transfer.join().error(), std::errc::operation_canceled);
  EXPECT_EQ(raised, 1);
}

TEST_P(Curl, TheProgramsOwnPendingSigpipeStays) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGPIPE);
  Task<TcpStream> server = answer();
  ::pthread_sigmask(SIG_BLOCK, &only, nullptr);
  raise_sigpipe();
  EXPECT_TRUE(CurlSession{}.perform(easy));
  EXPECT_TRUE(sigpipe_is_blocked());
  const timespec at_once{};
  EXPECT_EQ(::sigtimedwait(&only, nullptr, &at_once), SIGPIPE);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  server.join();
}

TEST_P(Curl, ItsOwnTimersDoNotCountAsCallsThatWereCutShort) {
  Task<TcpStream> server = answer();
  run([&] {
    const std::uint64_t start = detail::next_stamp();
    EXPECT_TRUE(CurlSession{}.perform(easy));
    EXPECT_FALSE(detail::was_cut_short_since(start));
  });
  server.join();
}

class CurlConnectOnly : public Curl {
 protected:
  using Easy = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

  Easy make_handle() {
    Easy handle{curl_easy_duphandle(easy), curl_easy_cleanup};
    curl_easy_setopt(handle.get(), CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(handle.get(), CURLOPT_CLOSESOCKETFUNCTION, curl_closesocket_callback{});
    return handle;
  }

  TcpStream connect(CurlSession& session, const Easy& handle) {
    session.perform(handle.get()).value();
    return listener.accept().value();
  }

  static void expect_to_reach(const Easy& handle, TcpStream& peer) {
    std::size_t sent = 0;
    ASSERT_EQ(curl_easy_send(handle.get(), "hi", 2, &sent), CURLE_OK);
    EXPECT_EQ(read_text(peer), "hi");
  }
};

INSTANTIATE_TEST_SUITE_P(, CurlConnectOnly, on_workers(2U), testing::PrintToStringParamName());

TEST_P(CurlConnectOnly, ItsConnectionLastsThroughOtherTransfersUntilItIsPerformedAgain) {
  CurlSession session;
  const Easy handle = make_handle();
  TcpStream first = connect(session, handle);
  Task<TcpStream> server = answer();
  EXPECT_TRUE(session.perform(easy));
  server.join();
  expect_to_reach(handle, first);
  TcpStream second = connect(session, handle);
  EXPECT_EQ(read_text(first), "");
  expect_to_reach(handle, second);
}

TEST_P(CurlConnectOnly, ItsConnectionEndsWithTheHandleOrTheSession) {
  auto session = std::make_unique<CurlSession>();
  Easy early = make_handle();
  const Easy late = make_handle();
  TcpStream of_early = connect(*session, early);
  TcpStream of_late = connect(*session, late);
  expect_to_reach(early, of_early);
  early.reset();
  EXPECT_EQ(read_text(of_early), "");
  expect_to_reach(late, of_late);
  session.reset();
  EXPECT_EQ(read_text(of_late), "");
}

TEST_P(CurlConnectOnly, ASessionKeepsNothingForHandlesThatAreGone) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  };
  CurlSession session;
  std::vector<Easy> at_other_addresses;
  const auto before = descriptors();
  for (int i = 0; i < 50; ++i) {
    connect(session, make_handle());
    at_other_addresses.push_back(make_handle());
  }
  EXPECT_LT(descriptors(), before + 25);
}

TEST_P(CurlConnectOnly, AConnectionThatIsRefusedIsAnError) {
  listener.close();
  EXPECT_EQ(CurlSession{}.perform(make_handle().get()).error(),
            std::error_code(CURLE_COULDNT_CONNECT, curl_category()));
}

TEST(CurlBesideAFullPool, StillEndsAtItsDeadline) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  std::atomic<bool> is_full = false;
  std::atomic<bool> is_over = false;
  const auto occupant =
      runtime.spawn([&] { return blocking([&] { is_full = true, hold_until(is_over); }); });
  hold_until(is_full);
  const TcpListener silent = TcpListener::bind("127.0.0.1:0").value();
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(),
                                                                 curl_easy_cleanup};
  curl_easy_setopt(easy.get(), CURLOPT_URL,
                   ("http://" + silent.local_address().to_string()).c_str());
  curl_easy_setopt(easy.get(), CURLOPT_PROXY, "");
  runtime.run([&] {
    const Deadline limit{5ms};
    EXPECT_EQ(CurlSession{}.perform(easy.get()).error(), std::errc::timed_out);
  });
  is_over = true;
}

}  // namespace
}  // namespace hearth::test
