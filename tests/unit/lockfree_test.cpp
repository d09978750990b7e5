#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "lockfree/inbox.hpp"
#include "lockfree/run_queue.hpp"
#include "lockfree/wait_word.hpp"

namespace hearth::detail {
namespace {

struct Item {
  Item* next_in_inbox = nullptr;
  int taken = 0;  // plain, so that ThreadSanitizer checks each handover
};

constexpr auto anything = [](const policy::Offer& /*offer*/) { return true; };

policy::Offer due_at(int nanoseconds) { return {Instant{Duration{nanoseconds}}, {}}; }

TEST(RunQueue, KeepsItsOrderAsItGrows) {
  RunQueue<Item> queue{2};
  std::vector<Item> items(1000);
  for (Item& item : items) ASSERT_TRUE(queue.push(item, {}, false));
  EXPECT_EQ(queue.size(), items.size());
  for (const Item& item : items) ASSERT_EQ(queue.pop(), &item);
  EXPECT_EQ(queue.pop(), nullptr);
}

TEST(RunQueue, AThiefPassesOverPatientAndPinnedItems) {
  RunQueue<Item> queue;
  std::vector<Item> items(3);
  queue.push(items[0], due_at(9), false);
  queue.push(items[1], due_at(1), true);
  queue.push(items[2], due_at(1), false);
  queue.offer_to(
      3, [](const policy::Offer& offer) { return offer.due < Instant{Duration{5}}; },
      [](Item& item) { return ++item.taken != 0; });
  EXPECT_EQ(items[2].taken, 1);
  EXPECT_EQ(queue.size(), 2U);
  EXPECT_EQ(queue.pop(), items.data());
  EXPECT_EQ(queue.pop(), &items[1]);
  EXPECT_EQ(queue.pop(), nullptr);
}

TEST(RunQueue, ReusesTheSlotsThatThievesEmpty) {
  RunQueue<Item> queue{4};
  Item item;
  for (int i = 0; i < 1000; ++i) {
    queue.push(item, {}, false);
    queue.offer_to(1, anything, [](Item& taken) { return ++taken.taken == 0; });
  }
  EXPECT_EQ(item.taken, 1000);
  const std::size_t position = queue.end();
  queue.push(item, {}, false);
  EXPECT_TRUE(queue.take_at(position % 4, &item)) << "positions still wrap at the first capacity";
}

TEST(RunQueue, EachItemIsTakenOnceUnderTheft) {
  RunQueue<Item> queue{2};
  std::vector<Item> items(200'000);
  std::atomic<std::size_t> left = items.size();
  const auto take = [&](Item& item) {
    ++item.taken;
    return --left % 3 != 0;
  };
  {
    const auto steal = [&] {
      while (left != 0) queue.offer_to(8, anything, take);
    };
    const std::jthread first{steal};
    const std::jthread second{steal};
    for (std::size_t i = 0; i < items.size(); ++i) {
      const std::size_t position = queue.end();
      queue.push(items[i], {}, false);
      if (i % 7 == 0 && queue.take_at(position, &items[i])) take(items[i]);
      if (Item* item = i % 3 == 0 ? queue.pop() : nullptr) take(*item);
    }
  }
  EXPECT_EQ(std::ranges::count(items, 1, &Item::taken), std::ssize(items));
  EXPECT_EQ(queue.size(), 0U);
}

TEST(Inbox, DrainsOldestFirstAndKnowsWhenOneMayBeStolen) {
  Inbox<Item> inbox;
  std::vector<Item> items(3);
  for (const unsigned i : {0U, 1U, 2U}) inbox.push(items[i], due_at(i == 1 ? 2 : 7).due);
  EXPECT_EQ(inbox.stealable_at(), due_at(2).due);
  int order = 0;
  inbox.drain([&](Item& item) { item.taken = ++order; });
  EXPECT_EQ(items[0].taken, 1);
  EXPECT_EQ(items[2].taken, 3);
  EXPECT_EQ(inbox.stealable_at(), never);
}

TEST(WaitWord, WhoeverComesSecondResumesAfterAnEarlyClaim) {
  WaitWord word;
  Ticket ticket = word.ticket();
  ASSERT_EQ(word.claim(ticket), WaitWord::Claim::early);
  EXPECT_FALSE(word.finish_claim());
  EXPECT_FALSE(word.park(ticket, true));

  ticket = word.ticket();
  ASSERT_EQ(word.claim(ticket), WaitWord::Claim::early);
  EXPECT_TRUE(word.park(ticket, true));
  EXPECT_FALSE(word.cancel());
  EXPECT_TRUE(word.finish_claim());
}

TEST(WaitWord, AStaleTicketEndsNothing) {
  WaitWord word;
  const Ticket first = word.ticket();
  ASSERT_TRUE(word.park(first, true));
  EXPECT_EQ(word.claim(first), WaitWord::Claim::parked);
  ASSERT_TRUE(word.park(word.ticket(), true));
  EXPECT_EQ(word.claim(first), WaitWord::Claim::lost);
}

TEST(WaitWord, CancellationIsStickyAndSparesUninterruptibleWaits) {
  WaitWord word;
  const Ticket ticket = word.ticket();
  ASSERT_TRUE(word.park(ticket, false));
  EXPECT_FALSE(word.cancel());
  EXPECT_EQ(word.claim(ticket), WaitWord::Claim::parked);
  EXPECT_FALSE(word.park(word.ticket(), true));
  EXPECT_TRUE(word.is_cancelled());
}

}  // namespace
}  // namespace hearth::detail
