// What short-lived fibers pass on to later ones of their kind.
#include "policy/kind.hpp"

#include <gtest/gtest.h>

#include "support/model.hpp"

namespace hearth::test {
namespace {

void end_life(KindRecord& kind, Duration length, Distance moved = Distance::same) {
  FiberRecord record;
  Life life;
  record.note_run({.length = length});
  life.add({.length = length, .moved = moved});
  kind.note(record, life);
}

void teach(KindRecord& kind, Duration warm, Duration moved) {
  for (int i = 0; i < 100; ++i) {
    end_life(kind, warm);
    end_life(kind, moved, Distance::llc);
  }
}

FiberRecord heir_of(const KindRecord& kind) {
  FiberRecord record;
  kind.pass_on(record);
  return record;
}

// An average comes near its samples, but never quite reaches them.
Duration cost_of(const FiberRecord& record) {
  return std::chrono::round<std::chrono::microseconds>(record.move_cost());
}

TEST(Kind, LearnsWhatAMoveCostsFromWholeLives) {
  KindRecord stateful;
  teach(stateful, 10us, 40us);
  EXPECT_EQ(cost_of(heir_of(stateful)), 30us);
  KindRecord stateless;
  teach(stateless, 10us, 10us);
  EXPECT_EQ(heir_of(stateless).move_cost(), 0us);
}

TEST(Kind, StaysBriefThoughOneMemberWasInterrupted) {
  KindRecord kind;
  teach(kind, 100ns, 100ns);
  end_life(kind, 200us);
  EXPECT_TRUE(heir_of(kind).is_brief());
  teach(kind, 20us, 20us);
  EXPECT_FALSE(heir_of(kind).is_brief());
}

TEST(Kind, AFiberThatLivesOnGoesByItsOwnRecord) {
  KindRecord kind;
  teach(kind, 10us, 40us);
  FiberRecord record;
  record.last = w(3);
  EXPECT_TRUE(kind.pass_on(record));
  EXPECT_EQ(record.last, w(3));
  for (int i = 0; i < tuning::long_memory; ++i) {
    EXPECT_EQ(cost_of(record), 30us);
    record.note_run({.length = 10us});
  }
  EXPECT_EQ(record.move_cost(), 0us);
}

}  // namespace
}  // namespace hearth::test
