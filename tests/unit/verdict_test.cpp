// What hearth-bench concludes from rounds, and what it warns of.
#include "common/verdict.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "live/conditions.hpp"
#include "report/answers.hpp"

namespace bench::verdicts {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Standing = Verdict::Standing;

struct Usual {
  double throughput = 1000;
  double p50 = 1000;
  double spread = 0;  // alternate rounds are this share above and below
};

Series rounds_of(const std::string& name, Usual usual, unsigned count = 24) {
  Series series{name};
  for (unsigned round = 0; round < count; ++round) {
    const double noise = 1 + (round % 2 == 0 ? usual.spread : -usual.spread);
    Figures& figures = series.rounds.emplace_back();
    figures.throughput = usual.throughput * noise;
    figures.longest_pause = std::chrono::seconds{1};
    figures.p50 = from_nanos(usual.p50 * noise);
  }
  return series;
}

Comparison against_the_usual(Usual first, unsigned count = 24) {
  Comparison comparison;
  comparison.shape.workers = 2;
  comparison.series = {rounds_of("default", first, count), rounds_of("previous-first", {}, count)};
  return comparison;
}

Standing standing_of(Usual first, unsigned count = 24) {
  const Comparison comparison = against_the_usual(first, count);
  return Verdict{comparison.series[0], comparison.series[1]}.standing();
}

TEST(Verdicts, WeighLatencyAsWellAsThroughput) {
  EXPECT_EQ(standing_of({.p50 = 4000}), Standing::behind);
  EXPECT_EQ(standing_of({.p50 = 500}), Standing::ahead);
  EXPECT_EQ(standing_of({.throughput = 2000, .p50 = 4000}), Standing::mixed);
  EXPECT_EQ(verdict_sentence(rounds_of("a", {.p50 = 4000}), rounds_of("b", {})),
            "Against b, a is behind: worse in p50 latency; within 5% in throughput.");
}

TEST(Verdicts, TellNoDifferenceFromNoEvidence) {
  EXPECT_EQ(standing_of({.throughput = 990}), Standing::level);
  EXPECT_EQ(standing_of({.throughput = 1200, .spread = 0.5}), Standing::not_shown);
  EXPECT_EQ(standing_of({.throughput = 2000}, 5), Standing::not_shown);
}

TEST(Verdicts, GiveNoCreditForTheLatencyOfNoAnswers) {
  EXPECT_EQ(standing_of({.throughput = 0, .p50 = 0}), Standing::behind);
  const Series silent = rounds_of("silent", {.throughput = 0, .p50 = 0});
  EXPECT_EQ((Verdict{rounds_of("a", {}), silent}.standing()), Standing::ahead);
}

TEST(Targets, AreDecidedOnlyByTheWholeInterval) {
  const Comparison found = against_the_usual({.throughput = 2000, .p50 = 500, .spread = 0.1});
  const auto outcome = [&](const char* text) { return Target{text}.outcome(found); };
  EXPECT_EQ(outcome("throughput/previous-first>=1.7"), "met");
  EXPECT_EQ(outcome("throughput/previous-first>=2"), "not shown");
  EXPECT_EQ(outcome("throughput/previous-first>=2.3"), "missed");
  EXPECT_EQ(outcome("p50/previous-first<=0.6"), "met");
  EXPECT_EQ(outcome("p50/previous-first<=0.4"), "missed");
  EXPECT_EQ(Target{"throughput/previous-first>=1"}.outcome(against_the_usual({9000}, 5)),
            "not shown");
}

TEST(Targets, OnLatencyAreNotMetByGivingNoAnswers) {
  EXPECT_EQ(Target{"p50/previous-first<=1"}.outcome(against_the_usual({0, 0})), "missed");
}

TEST(DemoAnswers, ComeWhenTheIntervalDecides) {
  const Comparison clear = against_the_usual({.throughput = 2000, .p50 = 3000});
  EXPECT_TRUE(is_answered(clear));
  EXPECT_THAT(answer_on_placement(clear), AllOf(HasSubstr("pays here"), HasSubstr("2.00 times"),
                                                HasSubstr("in p50 latency (3.00 times)")));
  EXPECT_THAT(answer_on_placement(against_the_usual({.throughput = 500})), HasSubstr("loses here"));
}

TEST(DemoAnswers, OrSayWhyTheMachineIsTooNoisy) {
  Comparison noisy = against_the_usual({.throughput = 1200, .spread = 0.5});
  EXPECT_FALSE(is_answered(noisy));
  EXPECT_THAT(answer_on_placement(noisy), AllOf(HasSubstr("too noisy"), HasSubstr("600 to 1.8k")));
  noisy.warnings = warnings_about({.cpus = 2, .others = 1}, 2);
  EXPECT_THAT(answer_on_serving(noisy), HasSubstr("Other processes used 50%"));
  EXPECT_THAT(answer_on_serving(against_the_usual({}, 3)), HasSubstr("only 3 rounds"));
}

TEST(Warnings, NameEachConditionThatSpoilsAMeasurement) {
  EXPECT_THAT(warnings_about({.cpus = 4, .quota = 4, .others = 0.1, .stolen = 0.1}, 4), IsEmpty());
  for (const auto& [conditions, words] :
       {std::pair{Conditions{.cpus = 4, .others = 1}, "Other processes used 25%"},
        {{.cpus = 4, .stolen = 1}, "hypervisor"},
        {{.cpus = 3}, "more workers (4) than CPUs (3)"},
        {{.cpus = 4, .quota = 1.5}, "quota allows 1.5 of the 4"},
        {{.cpus = 4, .is_debug_build = true}, "debug build"},
        {{.cpus = 4, .is_checked = true}, "HEARTH_CHECKED"}}) {
    EXPECT_THAT(warnings_about(conditions, 4), ElementsAre(HasSubstr(words)));
  }
}

TEST(Warnings, NameAContenderThatFellShortOfTheOfferedRate) {
  Comparison comparison = against_the_usual({.throughput = 700});
  EXPECT_THAT(shortfalls_in(comparison, std::chrono::seconds{1}), IsEmpty());
  comparison.shape.parameters.rate = 1020;
  EXPECT_THAT(shortfalls_in(comparison, std::chrono::seconds{1}),
              ElementsAre(HasSubstr("default answered 700 of")));
  EXPECT_THAT(shortfalls_in(comparison, std::chrono::milliseconds{10}), IsEmpty());
}

}  // namespace
}  // namespace bench::verdicts
