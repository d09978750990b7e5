// The arithmetic behind hearth-bench's figures.
#include <gtest/gtest.h>

#include <numeric>

#include "common/names.hpp"
#include "common/tally.hpp"
#include "common/verdict.hpp"
#include "common/workloads.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

TEST(Units, ReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_duration("50us"), 50us);
  EXPECT_EQ(parse_duration(" 1.5 MS"), 1500us);
  EXPECT_EQ(parse_duration("0"), 0us);
  EXPECT_EQ(parse_size("256KiB"), 262144U);
  EXPECT_EQ(parse_size("64"), 64U);
  for (const char* bad : {"", "50", "-1ms", "nan s", "inf s", "1e30s", "5 parsecs"}) {
    EXPECT_THROW(parse_duration(bad), std::invalid_argument) << bad;
  }
  EXPECT_THROW(parse_size("2GiB"), std::invalid_argument);
  EXPECT_EQ(format_duration(999'800ns), "1 ms");
  EXPECT_EQ(format_size(std::size_t{1000} * 1024), "1000 KiB");
}

TEST(Histogram, QuantilesAreWithinTwoPercent) {
  Histogram histogram;
  for (int i = 1; i <= 10'000; ++i) histogram.add(i * 100ns);
  histogram.add(Duration::max());
  EXPECT_NEAR(nanos(histogram.quantile(0.5)), 500'000, 10'000);
  EXPECT_NEAR(nanos(histogram.quantile(0.99)), 990'000, 20'000);
}

TEST(MedianInterval, MatchesTheBinomialTables) {
  const auto ranks = [](std::size_t count) {
    std::vector<double> values(count);
    std::iota(values.begin(), values.end(), 1);
    const Interval interval = median_interval(values).value_or(Interval{0, 0});
    return std::pair{interval.low, interval.high};
  };
  EXPECT_EQ(ranks(5), std::pair(0.0, 0.0));
  EXPECT_EQ(ranks(6), std::pair(1.0, 6.0));
  EXPECT_EQ(ranks(20), std::pair(6.0, 15.0));
  EXPECT_EQ(ranks(100), std::pair(40.0, 61.0));
}

TEST(Tally, ShowsAStarvedClientAsALongPause) {
  Tally tally;
  tally.window = {Instant{1s}, Instant{2s}};
  Client& served = tally.add_client();
  tally.add_client();
  for (Instant now{}; now < Instant{3s}; now += 10ms) served.answered(now - 1ms, now);
  const Figures figures = tally.figures(1, {});
  EXPECT_EQ(figures.throughput, 100);
  EXPECT_EQ(figures.longest_pause, 1s);
  EXPECT_EQ(figures.cpu_per_request, 10ms);
}

TEST(Skew, PutsItsHeavyHandlersOnHalfTheWorkers) {
  const Shape shape{.parameters = {}, .workers = 4, .state = 64, .run = 10us};
  const Job skew = find_named(workloads(), "workload", "skew").job(shape);
  std::vector<int> heavy(4);
  for (std::size_t i = 0; const Handler& handler : skew.handlers) {
    heavy[i++ % 4] += handler.is_client ? 1 : 0;
  }
  EXPECT_EQ(heavy, (std::vector{2, 0, 2, 0}));
}

}  // namespace
}  // namespace bench
