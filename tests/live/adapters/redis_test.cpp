// RedisConnection, against a server whose every byte the test writes.
#include <gmock/gmock.h>

#include <hearth/adapters/hiredis.hpp>

#include "support/footprint.hpp"
#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

class Redis : public testing::Test {
 protected:
  Redis() {
    redis.on_push([this](RedisReply push) { pushes.push_back(show(*push)); });
  }

  static std::string show(const redisReply& value) {
    if (value.str != nullptr) return {value.str, value.len};
    if (value.type == REDIS_REPLY_INTEGER) return std::to_string(value.integer);
    if (value.type == REDIS_REPLY_NIL) return "nil";
    std::string text;
    for (const redisReply* element : std::span{value.element, value.elements}) {
      text += (text.empty() ? "" : " ") + show(*element);
    }
    return "[" + text + "]";
  }

  // Each space stands for the end of a line.
  static std::string wire(std::string_view lines) {
    std::string text;
    for (const char c : lines) text += c == ' ' ? "\r\n" : std::string{c};
    return text;
  }

  void say(std::string_view lines) { tcp.far.write_all(bytes(wire(lines))).value(); }

  std::string ask(std::initializer_list<std::string_view> words, std::string_view answer) {
    say(answer);
    const Result<RedisReply> reply = redis.command(words);
    return reply ? show(**reply) : reply.error().message();
  }

  // Starts on a new connection.
  void queue(std::initializer_list<std::initializer_list<std::string_view>> commands) {
    tcp = Connection{};
    redis = RedisConnection{std::move(tcp.near)};
    EXPECT_EQ(ask({"MULTI"}, "+OK "), "OK");
    for (const auto& words : commands) EXPECT_EQ(ask(words, "+QUEUED "), "QUEUED");
  }

  void expect_unclear(std::string_view results) {
    say(results);
    EXPECT_EQ(redis.command({"EXEC"}).error(), std::errc::bad_message) << results;
    EXPECT_FALSE(redis.is_open());
  }

  void expect_in_step() { EXPECT_EQ(ask({"PING"}, "+PONG "), "PONG"); }

  void expect_pushes(const std::vector<std::string>& expected) {
    EXPECT_EQ(std::exchange(pushes, {}), expected);
  }

  Connection tcp;
  RedisConnection redis{std::move(tcp.near)};
  std::vector<std::string> pushes;
};

TEST_F(Redis, PushesGoToTheHandlerAndRepliesToTheirCommands) {
  EXPECT_EQ(ask({"GET", "a"}, ">2 +invalidate *1 +x >1 +other $1 1 >1 +after "), "1");
  expect_pushes({"[invalidate [x]]", "[other]"});
  EXPECT_EQ(ask({"GET", "b"}, "$1 2 "), "2");
  expect_pushes({"[after]"});
  redis.on_push(nullptr);
  EXPECT_EQ(ask({"GET", "c"}, ">1 +dropped -ERR "), "ERR");
  expect_in_step();
}

TEST_F(Redis, APoolSeesThatTheServerHasClosedAnIdleConnection) {
  ConnectionPool<RedisConnection> pool{
      [&] { return std::exchange(redis, RedisConnection{Stream{}}); },
      [](RedisConnection& idle) { return is_quiet(idle.native_handle()); }};
  say("+PONG ");
  EXPECT_TRUE(pool.use([](RedisConnection& lent) { return lent.command({"PING"}); }));
  EXPECT_TRUE(pool.use([&](RedisConnection& lent) {
    tcp.far.close();
    return wait_readable(lent.native_handle());
  }));
  EXPECT_FALSE(pool.acquire().value()->is_open());
  EXPECT_EQ(pool.stats().dead, 1U);
}

TEST_F(Redis, AttributesAreDroppedAtAnyDepth) {
  EXPECT_EQ(ask({"GET", "a"}, "|1 +ttl %1 $2 |1 ,0.5 |0 $2 |1 "), "|1");
  EXPECT_EQ(ask({"MGET", "a", "b"}, "*2 |1 +k |1 +in _ *2 :1 $-1 :7 |1 +k $0  *-1 "), "[7 nil]");
  EXPECT_EQ(ask({"GET", "a"}, "|1 +k +v >1 +push $0  "), "");
  expect_pushes({"[push]"});
  expect_in_step();
}

TEST_F(Redis, APushInsideAReplyIsNoPartOfIt) {
  EXPECT_EQ(ask({"EXEC"}, "*2 >2 +message |1 +k +v $2 hi :1 >0 *1 >1 +deep $1 x "), "[1 [x]]");
  expect_pushes({"[message hi]", "[]", "[deep]"});
  expect_in_step();
  if (HIREDIS_MAJOR < 1) return;
  ask({"MULTI"}, "+OK ");
  ask({"SUBSCRIBE", "a"}, "+QUEUED ");
  EXPECT_EQ(ask({"EXEC"}, "*1 >3 +subscribe +a :1 "), "[[subscribe a 1]]");
  expect_in_step();
}

TEST_F(Redis, Resp3sOwnTypesPass) {
  if (HIREDIS_MAJOR < 1) GTEST_SKIP() << "this hiredis cannot parse them";
  EXPECT_EQ(ask({"HELLO", "3"}, "%2 +set ~2 _ :1 +text =5 txt:a "), "[set [nil 1] text a]");
  expect_in_step();
}

TEST_F(Redis, AWaitForAPushThatTimesOutLosesNothing) {
  for (const char& byte : wire("|1 $1 k :1 >3 +message |1 +k +v $4 news $4 a b ")) {
    {
      const Deadline limit{1ms};
      EXPECT_EQ(redis.wait_for_push().error(), std::errc::timed_out);
    }
    tcp.far.write_all(bytes({&byte, 1}));
  }
  EXPECT_TRUE(redis.wait_for_push());
  expect_pushes({"[message news a\r\nb]"});
  expect_in_step();
  say("+unasked ");
  EXPECT_EQ(redis.wait_for_push().error(), std::errc::bad_message);
  EXPECT_FALSE(redis.is_open());
}

TEST_F(Redis, ASubscriptionTakesAllOfItsConfirmations) {
  for (const char mark : {'*', '>'}) {
    const auto on = [&](std::initializer_list<std::string_view> words, std::string answer) {
      std::ranges::replace(answer, '@', mark);
      return ask(words, answer);
    };
    EXPECT_EQ(
        on({"Subscribe", "a", "b"}, "@3 +subscribe +a :1 @3 +message +a +hi @3 +subscribe +b :2 "),
        "[subscribe a 1]");
    expect_pushes({"[message a hi]", "[subscribe b 2]"});
    EXPECT_EQ(on({"PSUBSCRIBE", "p"}, "@3 +message +b +ho @3 +psubscribe +p :3 "),
              "[psubscribe p 3]");
    EXPECT_EQ(on({"SUBSCRIBE", "c", "d"}, "-NOPERM "), "NOPERM");
    EXPECT_EQ(on({"UNSUBSCRIBE"}, "@3 +unsubscribe +b :2 @3 +unsubscribe +a :1 "),
              "[unsubscribe b 2]");
    EXPECT_EQ(on({"UNSUBSCRIBE"}, "@3 +unsubscribe $-1 :1 "), "[unsubscribe nil 1]");
    EXPECT_EQ(on({"PING"}, "@4 +pmessage +p +p +hu +PONG "), "PONG");
    expect_pushes({"[message b ho]", "[unsubscribe a 1]", "[pmessage p p hu]"});
    EXPECT_EQ(on({"SSUBSCRIBE", "s", "t"}, "@3 +ssubscribe +s :1 @3 +ssubscribe +t :2 "),
              "[ssubscribe s 1]");
    EXPECT_EQ(on({"SUNSUBSCRIBE", "t"}, "@3 +sunsubscribe +s :1 @3 +sunsubscribe +t :0 "),
              "[sunsubscribe t 0]");
    EXPECT_EQ(on({"PUNSUBSCRIBE"}, "@3 +punsubscribe +p :0 "), "[punsubscribe p 0]");
    expect_pushes({"[ssubscribe t 2]", "[sunsubscribe s 1]"});
    expect_in_step();
  }
}

TEST_F(Redis, AReplyThatLooksLikeAPublicationIsStillAReply) {
  const auto expect_lists = [&] {
    EXPECT_EQ(ask({"LRANGE", "l", "0", "2"}, "*3 +message +a +b "), "[message a b]");
    EXPECT_EQ(ask({"EVAL", "...", "0"}, "*3 +subscribe +a :1 "), "[subscribe a 1]");
  };
  expect_lists();
  ask({"SUBSCRIBE", "a"}, "*3 +subscribe +a :1 ");
  ask({"RESET"}, "+RESET ");
  expect_lists();
  ask({"SUBSCRIBE", "a"}, ">3 +subscribe +a :1 ");
  expect_lists();
  expect_pushes({});
}

TEST_F(Redis, AMonitorsLinesArePushes) {
  EXPECT_EQ(ask({"MONITOR"}, "+OK +1.5[get] "), "OK");
  expect_in_step();
  expect_pushes({"1.5[get]"});
}

TEST_F(Redis, ACommandWhoseRepliesCannotBeCountedIsRefused) {
  EXPECT_EQ(redis.command({"client", "REPLY", "off"}).error(), std::errc::invalid_argument);
  EXPECT_EQ(redis.command({"CLIENT", "REPLY", "SKIP"}).error(), std::errc::invalid_argument);
  EXPECT_EQ(redis.command({"PSYNC", "?", "-1"}).error(), std::errc::invalid_argument);
  EXPECT_EQ(ask({"MULTI"}, "+OK "), "OK");
  EXPECT_EQ(redis.command({"SUBSCRIBE", "a", "b"}).error(), std::errc::invalid_argument);
  EXPECT_EQ(redis.command({"UNSUBSCRIBE"}).error(), std::errc::invalid_argument);
  EXPECT_EQ(ask({"DISCARD"}, "+OK "), "OK");
  expect_in_step();
}

TEST_F(Redis, ATransactionThatLacksARefusedCommandDoesNotRun) {
  queue({{"INCR", "n"}});
  EXPECT_FALSE(redis.command({"SUBSCRIBE", "a", "b"}));
  say("+OK ");
  EXPECT_EQ(redis.command({"EXEC"}).error(), std::errc::invalid_argument);
  EXPECT_EQ(ask({"MULTI"}, "+OK "), "OK");
  EXPECT_EQ(ask({"EXEC"}, "*0 "), "[]");
  BufferedReader sent{tcp.far};
  EXPECT_THAT(std::string{sent.read_until("EXEC").value()}, testing::HasSubstr("DISCARD"));
}

TEST_F(Redis, ATransactionMaySubscribe) {
  queue({{"LRANGE", "l", "0", "2"}, {"SUBSCRIBE", "a"}, {"PUBLISH", "a", "hi"}});
  EXPECT_EQ(ask({"EXEC"}, "*3 *3 +message +x +y *3 +subscribe +a :1 :1 *3 +message +a +hi "),
            "[[message x y] [subscribe a 1] 1]");
  expect_in_step();
}

TEST_F(Redis, APushAmongATransactionsResultsNeverShiftsTheReplies) {
  queue({{"SUBSCRIBE", "a"}, {"PUBLISH", "a", "hi"}});
  expect_unclear("*2 *3 +subscribe +a :1 *3 +message +a +hi :1 ");
  queue({{"SUBSCRIBE", "a"}, {"PUBLISH", "a", "hi"}});
  expect_unclear("*2 >3 +subscribe +a :1 >3 +message +a +hi :1 ");
  queue({{"PSUBSCRIBE", "*"}, {"MGET", "k"}});
  expect_unclear("*2 *3 +psubscribe +* :1 *1 *4 +pmessage +* +expired +k $-1 ");
  queue({{"MGET", "k"}, {"SUBSCRIBE", "a"}});
  expect_unclear("*2 *1 >2 +invalidate *1 +k $-1 >3 +subscribe +a :1 ");
  queue({{"SUBSCRIBE", "a"}, {"PUBLISH", "a", "hi"}, {"UNSUBSCRIBE", "a"}});
  expect_unclear("*3 *3 +subscribe +a :1 :1 *3 +unsubscribe +a :0 *3 +message +a +hi ");
  queue({{"MONITOR"}, {"INCR", "n"}, {"INCR", "n"}});
  expect_unclear("*3 +OK :1 +1.5[incr] :2 ");
}

TEST_F(Redis, WhatATransactionChangesHoldsAfterIt) {
  queue({{"MONITOR"}});
  EXPECT_EQ(ask({"EXEC"}, "*1 +OK +1.5[exec] "), "[OK]");
  expect_in_step();

  queue({{"SUBSCRIBE", "a"}});
  EXPECT_EQ(ask({"RESET"}, "+RESET "), "RESET");
  ask({"SUBSCRIBE", "a", "b"}, ">3 +subscribe +a :1 >3 +subscribe +b :2 ");
  ask({"MULTI"}, "+OK ");
  ask({"HELLO", "2"}, "+QUEUED ");
  EXPECT_EQ(ask({"EXEC"}, "*1 *2 +proto :2 *3 +message +a +hi "), "[[proto 2]]");
  expect_in_step();
}

TEST_F(Redis, AHandlerCannotPutTheRepliesOutOfStep) {
  redis.on_push([&](RedisReply /*push*/) {
    EXPECT_EQ(redis.command({"PING"}).error(), std::errc::device_or_resource_busy);
    EXPECT_EQ(redis.wait_for_push().error(), std::errc::device_or_resource_busy);
  });
  EXPECT_EQ(ask({"GET", "a"}, ">1 +push :1 "), "1");
  redis.on_push([](RedisReply /*push*/) { throw std::runtime_error{"from the handler"}; });
  EXPECT_THROW(ask({"GET", "a"}, ">1 +push :1 "), std::runtime_error);
  EXPECT_FALSE(redis.is_open());
}

TEST_F(Redis, WhatIsNotTheProtocolClosesTheConnection) {
  for (const char* answer :
       {"H", " ", "$x ", "$-2 ", "*99999999999999999999 ", ":x ", "|x ", "|1 ?1 "}) {
    tcp = Connection{};
    redis = RedisConnection{std::move(tcp.near)};
    say(answer);
    EXPECT_EQ(redis.command({"PING"}).error(), std::errc::bad_message) << answer;
    EXPECT_FALSE(redis.is_open());
  }
}

TEST_F(Redis, AHugeCommandOrReplyLeavesNoMemoryBehind) {
  if (!can_measure_memory()) GTEST_SKIP();
  expect_in_step();
  const std::size_t before = heap_in_use();
  {
    const std::jthread server{[&] {
      for (BufferedReader lines{tcp.far}; lines.read_line().value() != "last";) {
      }
      tcp.far.write_all(bytes("$8000000\r\n" + std::string(8'000'000, 'x') + "\r\n"));
    }};
    std::vector<std::string_view> words(200'000, "word");
    words.back() = "last";
    EXPECT_EQ(redis.command(words).value()->len, 8'000'000U);
  }
  EXPECT_LT(heap_in_use(), before + 500'000);
}

}  // namespace
}  // namespace hearth::test
