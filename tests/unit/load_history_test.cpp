// Whatever an Admission has been through, a steady load brings it to the same place within seconds.
// HEARTH_HISTORIES sets how many histories each shape gets, and prints the figures.
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "support/overload.hpp"

namespace hearth::test::overload {
namespace {

class LoadHistory : public testing::TestWithParam<Shape> {
 protected:
  // How a steady load fares after each history, in ascending order.
  template <class Figure>
  static std::vector<double> after_histories(double load, Figure figure) {
    const Shape& shape = GetParam();
    const char* wanted = std::getenv("HEARTH_HISTORIES");  // NOLINT(concurrency-mt-unsafe)
    const double histories = wanted != nullptr ? std::stod(wanted) : 1;
    const double affordable = histories * std::min(2000 / shape.capacity(), 1.0);
    std::vector<double> figures;
    for (unsigned seed = 0; seed < std::lround(affordable); ++seed) {
      Model model{shape, random_history(seed + static_cast<unsigned>(1000 * load)), seed};
      model.run({shape.tells_deadline ? 1.0 : 3.0, load});
      // Nothing takes back work that was admitted, and with no deadline that may be seconds of it.
      for (int i = 0; i < 60 && model.backlog() > 1; ++i) model.run({0.5, load});
      model.run({std::max(3.0, 60 * shape.time), load});
      figures.push_back(std::invoke(figure, model.run({std::max(3.0, 20 * shape.time), load})));
    }
    std::ranges::sort(figures);
    if (wanted != nullptr && !figures.empty()) {
      std::cout << shape << " at " << load << ": least " << figures.front() << ", median "
                << figures[figures.size() / 2] << ", most " << figures.back() << '\n';
    }
    return figures;
  }
};

class LoadHistoryWithAQueue : public LoadHistory {};
INSTANTIATE_TEST_SUITE_P(, LoadHistoryWithAQueue, testing::ValuesIn(limited_shapes()),
                         testing::PrintToStringParamName());

TEST_P(LoadHistoryWithAQueue, GoodputUnderOverloadReturns) {
  for (const double load : {2.0, 4.0}) {
    for (const double goodput : after_histories(load, &Tally::goodput))
      EXPECT_GT(goodput, 0.85) << load;
  }
}

TEST_P(LoadHistoryWithAQueue, RefusalsEndBelowCapacity) {
  for (const double share : after_histories(0.7, &Tally::refused_share)) EXPECT_LT(share, 0.01);
}

class LoadHistoryWithNoQueue : public LoadHistory {};
INSTANTIATE_TEST_SUITE_P(, LoadHistoryWithNoQueue, testing::ValuesIn(unlimited_shapes()),
                         testing::PrintToStringParamName());

// Where many requests miss their deadlines, a trial of a lower limit refuses a few.
TEST_P(LoadHistoryWithNoQueue, RefusalsEnd) {
  const bool many_miss = GetParam().lost > 0 || GetParam().spread != Shape::Spread::fixed;
  for (const double share : after_histories(1, &Tally::refused_share))
    EXPECT_LT(share, many_miss ? 0.1 : 0.01);
}

}  // namespace
}  // namespace hearth::test::overload
