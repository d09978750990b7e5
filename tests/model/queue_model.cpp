// The run queue and stealing.
#include "lockfree/run_queue.hpp"
#include "model/expect.hpp"

namespace hearth::detail {
namespace {

struct Stolen {
  model::Plain runs;
};

struct Queueing {
  void push(unsigned i, bool pinned = false) {
    items[i].runs.use() = 0;
    queue.push(items[i], {}, pinned);
  }

  void steal(std::size_t depth) {
    queue.offer_to(
        depth, [](const policy::Offer& /*offer*/) { return true; },
        [](Stolen& item) { return ++item.runs.use() != 0; });
  }

  void pop() {
    if (Stolen* item = queue.pop()) ++item->runs.use();
  }

  void require_each_ran_once() {
    for (Stolen& item : items) model::require(item.runs.use() == 1, "an item was lost or doubled");
    model::require(queue.size() == 0, "the size is wrong");
  }

  RunQueue<Stolen> queue{2, 2};
  std::array<Stolen, 3> items;
};

void owner_grows_the_queue_under_two_thieves() {
  Queueing q;
  q.push(0);
  model::in_parallel({[&] {
                        q.push(1);
                        q.push(2);
                        for (int i = 0; i < 3; ++i) q.pop();
                      },
                      [&] { q.steal(2); }, [&] { q.steal(1); }});
  q.require_each_ran_once();
}

TEST(RunQueueModel, EachItemIsTakenOnceWhileTheQueueGrows) {
  model::expect_sound({}, owner_grows_the_queue_under_two_thieves);
}

void owner_shrinks_the_queue_under_a_thief() {
  Queueing q;
  std::array<Stolen, 5> burst;
  for (Stolen& item : burst) q.queue.push(item, {}, false);
  while (q.queue.pop() != nullptr) {
  }
  q.push(0);
  model::in_parallel({[&] {
                        q.queue.shrink();
                        q.push(1);
                        q.push(2);
                        for (int i = 0; i < 3; ++i) q.pop();
                      },
                      [&] { q.steal(2); }});
  q.require_each_ran_once();
}

TEST(RunQueueModel, NoThiefIsLeftInARingThatAShrinkFrees) {
  model::expect_sound({.preemptions = 3, .stale_loads = 2}, owner_shrinks_the_queue_under_a_thief);
}

TEST(RunQueueModel, AStuckOwnersItemsAreAllFoundAfterItDrewItsTailBack) {
  model::expect_sound({.preemptions = 3}, [] {
    Queueing q;
    q.push(0);
    q.push(1);
    model::in_parallel({[&] {
                          if (q.queue.take_at(1, &q.items[1])) ++q.items[1].runs.use();
                          q.push(2);
                        },
                        [&] { q.steal(8); }});
    q.steal(8);
    q.require_each_ran_once();
  });
}

TEST(RunQueueModel, APinnedItemIsNeverStolenThoughItsSlotIsReused) {
  model::expect_sound({.preemptions = 3, .stale_loads = 2}, [] {
    Slot<Stolen> slot;
    Stolen item;
    slot.put(item, {}, false);
    model::in_parallel({[&] {
                          if (slot.take() == nullptr) return;
                          slot.put(item, {}, true);
                          model::require(slot.take() == &item, "a pinned item was stolen");
                        },
                        [&] {
                          if (const auto seen = slot.peek()) slot.try_take(seen->item);
                        }});
  });
}

TEST(PlantedFault, AMissingReleaseIsFound) {
  EXPECT_EQ(model::explore({.drop_release = true}, owner_grows_the_queue_under_two_thieves).failure,
            "a data race");
}

TEST(PlantedFault, ARingFreedUnderAThiefIsFound) {
  const model::Bounds unfenced{.stale_loads = 2, .drop_seq_cst = true};
  EXPECT_EQ(model::explore(unfenced, owner_shrinks_the_queue_under_a_thief).failure,
            "an atomic was used after it was destroyed");
}

}  // namespace
}  // namespace hearth::detail
