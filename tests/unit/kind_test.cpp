// What short-lived fibers pass on to later ones of their kind.
#include <gtest/gtest.h>

#include <set>

#include "support/host.hpp"

namespace hearth::test {
namespace {

Ending life_of(Duration length, Distance moved = Distance::same) {
  Ending ending{.record = {}, .life = {}, .refill = 1ms};
  ending.record.note_run({.length = length});
  ending.life.add({.length = length, .moved = moved});
  return ending;
}

void teach(KindRecord& kind, Duration warm, Duration moved) {
  for (int i = 0; i < 40; ++i) {
    kind.note(life_of(warm));
    kind.note(life_of(moved, Distance::llc));
  }
}

// An average comes near its samples, but never quite reaches them.
Duration cost_of(const FiberRecord& record) {
  return std::chrono::round<std::chrono::microseconds>(record.move_cost());
}

TEST(Kind, LearnsWhatAMoveCostsFromWholeLives) {
  KindRecord stateful;
  teach(stateful, 10us, 40us);
  EXPECT_EQ(cost_of(stateful.heritage()), 30us);
  KindRecord stateless;
  teach(stateless, 10us, 10us);
  EXPECT_EQ(stateless.heritage().move_cost(), 0us);
}

TEST(Kind, StaysBriefThoughOneMemberWasInterrupted) {
  KindRecord kind;
  teach(kind, 100ns, 100ns);
  kind.note(life_of(200us));
  EXPECT_TRUE(kind.heritage().is_brief());
  teach(kind, 20us, 20us);
  EXPECT_FALSE(kind.heritage().is_brief());
}

TEST(Kind, AFiberThatLivesOnGoesByItsOwnRecord) {
  KindRecord kind;
  teach(kind, 10us, 40us);
  FiberRecord record;
  record.last = w(3);
  EXPECT_TRUE(core::take_over(kind.heritage(), record));
  EXPECT_EQ(record.last, w(3));
  for (unsigned i = 0; i < tuning::youth; ++i) {
    EXPECT_EQ(cost_of(record), 30us);
    record.note_run({.length = 10us});
  }
  EXPECT_EQ(record.move_cost(), 0us);
}

TEST(Kinds, KeepTheirNumbersAndThoseBeyondTheLimitLearnAlone) {
  core::Kinds<RealMemory> kinds;
  const KindId first = kinds.find(8);
  std::set<KindId> given;
  for (std::uintptr_t key = 8; key < 80'000; key += 8) {
    const KindId kind = kinds.find(key);
    EXPECT_TRUE(kind == no_kind || given.insert(kind).second);
  }
  EXPECT_EQ(given.size(), core::most_kinds - 1);
  EXPECT_EQ(kinds.find(8), first);
}

TEST(Kinds, OneWorkersLessonsReachAnotherWithinTheRefreshPeriod) {
  core::Kinds<RealMemory> kinds;
  core::KindCache teacher{kinds, 2};
  core::KindCache pupil{kinds, 2};
  const KindId kind = kinds.find(8);
  FiberRecord record;
  EXPECT_FALSE(pupil.bequeath(kind, record, start));
  teacher.teach(kind, life_of(10us), start);
  for (int i = 0; i < 40; ++i) teacher.teach(kind, life_of(40us, Distance::llc), start);
  EXPECT_FALSE(pupil.bequeath(kind, record, start)) << "a spawn reads no shared line";
  EXPECT_TRUE(pupil.bequeath(kind, record, start + tuning::kind_refresh));
  EXPECT_EQ(cost_of(record), 30us);
}

}  // namespace
}  // namespace hearth::test
