// The metrics of objects that belong to no runtime.
#include "observe/metrics.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/live.hpp"

namespace hearth::test {
namespace {

using detail::Metric;
using detail::MetricSource;
using detail::Samples;

constexpr Metric apples{"apples_total", Metric::counter, "Apples picked."};

MetricSource orchard(std::string_view name, int picked) {
  return MetricSource{[own = std::string{name}, picked](Samples& out) {
    out.add(apples, {{"orchard", own}}, picked);
  }};
}

std::string scrape_sources() {
  Samples samples;
  MetricSource::report_all(samples);
  return samples.text();
}

TEST(Metrics, AFamilyIsIntroducedOnceAndNamesakesAreSummed) {
  Samples samples;
  samples.add(apples, {{"orchard", "north"}, {"kind", "red"}}, 1'000'000);
  samples.add({"ripeness", Metric::gauge, "How ripe."}, {}, 0.25);
  samples.add(apples, {{"orchard", awkward_name}}, 1);
  samples.add(apples, {{"orchard", "north"}, {"kind", "red"}}, 2'000'000);
  EXPECT_EQ(samples.text(), R"(# HELP hearth_apples_total Apples picked.
# TYPE hearth_apples_total counter
hearth_apples_total{orchard="a\"b\\c\n\\x1b[31m<é>\\xff"} 1
hearth_apples_total{orchard="north",kind="red"} 3000000
# HELP hearth_ripeness How ripe.
# TYPE hearth_ripeness gauge
hearth_ripeness 0.25
)");
}

TEST(Metrics, ASourceIsShownForAsLongAsItLives) {
  const MetricSource older = orchard("north", 1);
  const Runtime runtime{{.workers = 1}};
  {
    const MetricSource newer = orchard("north", 2);
    EXPECT_THAT(runtime.prometheus_text(), testing::HasSubstr("{orchard=\"north\"} 3\n"));
  }
  EXPECT_THAT(runtime.prometheus_text(), testing::HasSubstr("{orchard=\"north\"} 1\n"));
}

TEST(Metrics, SourcesComeAndGoDuringScrapesAndForks) {
  const MetricSource lasting = orchard("north", 1);
  const auto is_shown = [] { return scrape_sources().find("\"north\"} 1\n") != std::string::npos; };
  const std::jthread churn{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const MetricSource brief = orchard("south", 1);
      EXPECT_TRUE(is_shown());
    }
  }};
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(is_shown());
  if (sanitized() || emulated()) return;  // their own locks may be held in the child
  for (int i = 0; i < 20; ++i) {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(is_shown() ? 0 : 1);
    int status = -1;
    ::waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace hearth::test
