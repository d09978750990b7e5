// Real drivers inside cooperative(), against real servers that each test starts on loopback.
#include <hiredis/hiredis.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "catalog/drivers.hpp"
#include "hooks/fixture.hpp"
#include "support/scratch.hpp"

namespace hearth::test {
namespace {

HEARTH_HOOKED_SUITE(Drivers, 1U);

// The kernel picks this port for nobody else while it is bound. A server that names it can still
// have it, since both set SO_REUSEADDR and this socket never listens.
class ReservedPort {
 public:
  ReservedPort() {
    const int on = 1;
    auto* const address = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    if (::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        ::bind(socket_.get(), address, size) != 0 ||
        ::getsockname(socket_.get(), address, &size) != 0) {
      throw std::runtime_error{"cannot reserve a port"};
    }
  }

  [[nodiscard]] std::uint16_t number() const { return ntohs(address_.sin_port); }

 private:
  Fd socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
};

class BackEnd {
 public:
  explicit BackEnd(std::string kind) {
    std::array<std::string, 4> words{HEARTH_SOURCE_DIR "/scripts/backend.sh", std::move(kind),
                                     std::to_string(port()), directory_.path()};
    std::array<char*, 5> arguments{};
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    if (::posix_spawn(&process_, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0)
      throw std::runtime_error{"cannot run " + words[0]};
  }
  BackEnd(const BackEnd&) = delete;
  BackEnd& operator=(const BackEnd&) = delete;
  ~BackEnd() {
    if (has_ended_) return;
    signal(SIGCONT);
    signal(SIGINT);
    ::waitpid(process_, nullptr, 0);
  }

  void signal(int number) const { ::kill(process_, number); }

  // Returns false if the server is not installed.
  template <class Try>
  bool wait_until_it_takes(Try attempt) {
    for (int status = 0;; std::this_thread::sleep_for(10ms)) {
      has_ended_ = ::waitpid(process_, &status, WNOHANG) == process_;
      if (has_ended_) {
        EXPECT_EQ(WEXITSTATUS(status), 3) << "it failed to start";
        return false;
      }
      if (message_of<std::runtime_error>(attempt) == "nothing was thrown") return true;
    }
  }

  [[nodiscard]] std::uint16_t port() const { return port_.number(); }

 private:
  ReservedPort port_;
  Scratch directory_;
  pid_t process_ = 0;
  bool has_ended_ = false;
};

template <class Call>
bool fails_at_a_deadline(Call call) {
  const auto limited = [&] {
    const Deadline limit{20ms};
    call();
  };
  return message_of<std::runtime_error>([&] { return cooperative(limited); }) !=
         "nothing was thrown";
}

// Returns the number of rows.
int as_in_the_manual(const std::string& where, const char* sql) {
  PGconn* connection = cooperative([&] { return PQconnectdb(where.c_str()); }).value();
  const hearth::Deadline limit{30s};
  hearth::Result<PGresult*> rows = hearth::cooperative([&] { return PQexec(connection, sql); });
  const int count = PQntuples(rows.value());
  PQclear(*rows);
  PQfinish(connection);
  return count;
}

TEST_P(Drivers, Libpq) {
  BackEnd server{"postgres"};
  const std::string where = "host=localhost user=postgres port=" + std::to_string(server.port());
  if (!server.wait_until_it_takes([&] { return catalog::Database{where}; })) GTEST_SKIP();
  run([&] {
    // Each waits in the server for a lock that a fiber on the same worker holds.
    const auto take_turns = [&] {
      catalog::Database database{where};
      for (int i = 0; i < 5; ++i) {
        database.query("SELECT pg_advisory_lock(1)");
        EXPECT_EQ(database.query("SELECT repeat('x', 300000)").size(), 300'000U);
        EXPECT_EQ(database.query("SELECT length('" + std::string(3'000'000, 'x') + "')"),
                  "3000000");
        EXPECT_EQ(database.query("SELECT pg_advisory_unlock(1)"), "t");
      }
    };
    EXPECT_EQ(as_in_the_manual(where, "SELECT 1 UNION SELECT 2"), 2);
    Scope scope;
    for (int i = 0; i < 4; ++i) scope.spawn([&] { cooperative(take_turns).value(); });
    scope.join();
    EXPECT_TRUE(
        fails_at_a_deadline([&] { catalog::Database{where}.query("SELECT pg_sleep(3600)"); }));
  });
}

TEST_P(Drivers, Libmemcached) {
  BackEnd server{"memcached"};
  if (!server.wait_until_it_takes([&] { return catalog::Cache{server.port()}.get("a"); }))
    GTEST_SKIP();
  run([&] {
    const std::string value(500'000, 'v');
    cooperative([&] {
      catalog::Cache cache{server.port()};
      cache.set("key", value, 1h);
      server.signal(SIGSTOP);
      const auto get = [&] { return cache.get("key") == value ? 1 : 0; };
      EXPECT_EQ(outcome_of(get, [&] { server.signal(SIGCONT); }), 1);
    }).value();
    server.signal(SIGSTOP);
    EXPECT_TRUE(fails_at_a_deadline([&] {
      for (catalog::Cache cache{server.port()};;) cache.get("key");
    }));
  });
}

class BlockingRedis {
 public:
  explicit BlockingRedis(int port) : context_{redisConnect("127.0.0.1", port), redisFree} {}

  // The reply's number, or the length of its list.
  long command(const char* text) {
    const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply{
        static_cast<redisReply*>(redisCommand(context_.get(), text)), freeReplyObject};
    if (!reply) throw std::runtime_error{context_->errstr};
    return static_cast<long>(reply->integer) + static_cast<long>(reply->elements);
  }

 private:
  std::unique_ptr<redisContext, decltype(&redisFree)> context_;
};

TEST_P(Drivers, Hiredis) {
  BackEnd server{"redis"};
  if (!server.wait_until_it_takes([&] { return BlockingRedis{server.port()}.command("PING"); }))
    GTEST_SKIP();
  run([&] {
    const auto pop = [&] { return BlockingRedis{server.port()}.command("BLPOP list 0"); };
    const auto push = [&] { return BlockingRedis{server.port()}.command("LPUSH list a"); };
    EXPECT_EQ(outcome_of(pop, [&] { EXPECT_EQ(outcome_of(push), 1); }), 2);
    EXPECT_TRUE(fails_at_a_deadline(pop));
  });
}

}  // namespace
}  // namespace hearth::test
