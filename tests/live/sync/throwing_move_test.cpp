// Channels of values whose move may throw.
#include <functional>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "support/live.hpp"

namespace hearth::test {
namespace {

struct MoveFailed : std::runtime_error {
  MoveFailed() : std::runtime_error{"the move failed"} {}
};

// Move-only. Each move first asks whether it should fail.
struct Brittle {
  Brittle(int n, const std::function<bool()>& test) : number{n}, fails{&test} {}
  // NOLINTNEXTLINE(bugprone-exception-escape,performance-noexcept-move-constructor)
  Brittle(Brittle&& other) : number{other.number}, fails{other.fails} {
    if ((*fails)()) throw MoveFailed{};
    other.number = -1;
  }

  int number;
  const std::function<bool()>* fails;
};

template <class Call>
auto until_no_move_fails(Call call) {
  for (;;) {
    try {
      return call();
    } catch (const MoveFailed&) {  // NOLINT(bugprone-empty-catch): it tries again
    }
  }
}

int number_in(const Result<Brittle>& received) { return received ? received->number : -2; }

int receive_in_some_way(Channel<Brittle>& channel, int way) {
  int number = -2;
  switch (way) {
    case 0:
      return number_in(channel.recv());
    case 1:
      return number_in(channel.recv_for(forever));
    case 2:
      for (const Brittle& first : channel) return first.number;
      return number;
    case 3:
      // NOLINTNEXTLINE(performance-unnecessary-value-param): as users write it
      select(on_recv(channel, [&](Result<Brittle> got) { number = number_in(got); })).value();
      return number;
    default:
      while ((number = number_in(channel.try_recv())) == -2) this_fiber::sleep_for(10us);
      return number;
  }
}

HEARTH_SUITE(ThrowingMoves, 1U, 4U);

TEST_P(ThrowingMoves, LoseAndReorderNothingWhereverTheyHappen) {
  constexpr int count = 40;
  std::vector<int> sent(count);
  std::iota(sent.begin(), sent.end(), 0);
  const auto pass_all = [](std::size_t capacity, int way, int period) {
    std::atomic<int> moves = 0;
    const std::function<bool()> fails = [&] { return ++moves % period == 0; };
    Channel<Brittle> channel{capacity};
    const Task<void> sender = spawn([&] {
      for (int i = 0; i < count; ++i) {
        Brittle value{i, fails};
        until_no_move_fails([&] { return channel.send(std::move(value)); });
      }
    });
    std::vector<int> received(count);
    for (int& each : received)
      each = until_no_move_fails([&] { return receive_in_some_way(channel, way); });
    EXPECT_FALSE(channel.try_recv());
    return received;
  };
  for (const std::size_t capacity : {std::size_t{0}, std::size_t{2}, unbounded}) {
    for (int way = 0; way < 5; ++way) {
      for (const int period : {4, 5, 7}) {
        EXPECT_EQ(run([&] { return pass_all(capacity, way, period); }), sent)
            << capacity << ' ' << way << ' ' << period;
      }
    }
  }
}

// In virtual time, a sleep lets every other fiber run until it blocks.
class ThrowingMove : public testing::Test {
 protected:
  static Task<int> start_receiver(Channel<Brittle>& channel) {
    Task<int> task = spawn([&] { return number_in(channel.recv()); });
    this_fiber::sleep_for(1ms);
    return task;
  }

  int moves = 0;
  std::function<bool()> fails;
  Runtime runtime{Options{.virtual_time = VirtualTime{}}};
};

TEST_F(ThrowingMove, PassesTheValueToTheNextReceiver) {
  fails = [&] { return ++moves == 2; };
  runtime.run([&] {
    Channel<Brittle> channel{0};
    Task<int> first = start_receiver(channel);
    Task<int> second = start_receiver(channel);
    channel.send({7, fails}).value();
    EXPECT_THROW(first.join(), MoveFailed);
    EXPECT_EQ(second.join(), 7);
  });
}

// This sends without giving way, so that no receiver runs until the caller waits.
void send_quietly(Channel<Brittle>& channel, Brittle value) {
  auto& core = detail::ChannelAccess::core(channel);
  detail::ChannelCore<Brittle>::Sender sender{value};
  detail::Wakeup wakeup;
  const std::lock_guard lock{core.lock};
  EXPECT_TRUE(core.complete(sender, wakeup));
}

TEST_F(ThrowingMove, KeepsTheOrderOfSeveralValuesThatComeBack) {
  constexpr int count = 5;
  fails = [&] { return (moves++ / count) == 1; };
  runtime.run([&] {
    Channel<Brittle> channel{0};
    std::vector<Task<int>> receivers;
    receivers.reserve(count);
    for (int i = 0; i < count; ++i) receivers.push_back(start_receiver(channel));
    for (int i = 0; i < count; ++i) send_quietly(channel, {i, fails});
    channel.close();
    for (Task<int>& receiver : receivers) EXPECT_THROW(receiver.join(), MoveFailed);
    for (int i = 0; i < count; ++i) EXPECT_EQ(number_in(channel.recv()), i);
  });
}

TEST_F(ThrowingMove, IsSafeOnceTheChannelIsGone) {
  fails = [&] { return ++moves == 2; };
  runtime.run([&] {
    auto channel = std::make_unique<Channel<Brittle>>(0);
    Task<int> receiver = start_receiver(*channel);
    send_quietly(*channel, {7, fails});
    channel.reset();
    EXPECT_THROW(receiver.join(), MoveFailed);
  });
}

TEST_F(ThrowingMove, LeavesTheRoomToTheNextSender) {
  fails = [] { return false; };
  const std::function<bool()> always = [] { return true; };
  runtime.run([&] {
    Channel<Brittle> channel{1};
    channel.send({0, fails}).value();
    auto first = spawn([&] { return channel.send({1, always}); });
    this_fiber::sleep_for(1ms);
    auto second = spawn([&] { return channel.send_for({2, fails}, 1s); });
    this_fiber::sleep_for(1ms);
    EXPECT_EQ(number_in(channel.recv()), 0);
    EXPECT_THROW(first.join(), MoveFailed);
    EXPECT_TRUE(second.join());
  });
}

TEST_F(ThrowingMove, CannotEmptyPartOfAValueThatCanBeCopied) {
  struct CopiedOnly {
    explicit CopiedOnly(const std::function<bool()>& test) : fails{&test} {}
    CopiedOnly(const CopiedOnly& other) : fails{other.fails} {
      if ((*fails)()) throw MoveFailed{};
    }
    const std::function<bool()>* fails;
  };
  struct Order {  // NOLINT(bugprone-exception-escape): its move throws after it has taken `items`
    std::vector<int> items;
    CopiedOnly customer;
  };
  fails = [&] { return ++moves == 2; };
  Channel<Order> channel{1};
  channel.send({{1, 2, 3}, CopiedOnly{fails}}).value();
  EXPECT_THROW(channel.recv(), MoveFailed);
  EXPECT_EQ(channel.recv()->items.size(), 3U);
}

}  // namespace
}  // namespace hearth::test
