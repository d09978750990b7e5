// Counters and traces.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "observe/trace.hpp"
#include "support/live.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

HEARTH_SUITE(Observing, 1U, 2U, 8U);

TEST_P(Observing, WorkersCountsAddUpAndDelaysAreRecorded) {
  restart_without_spares();  // whose counts are in no worker's
  const FiberStats own = run([] {
    for (int i = 0; i < 50; ++i) {
      compute_for(2us);
      this_fiber::sleep_for(100us);
    }
    return this_fiber::stats();
  });
  const Stats all = runtime().stats();
  std::uint64_t wakeups = 0;
  for (unsigned w = 0; w < runtime().workers(); ++w) wakeups += runtime().stats(w).wakeups;
  EXPECT_EQ(wakeups, 50U);
  EXPECT_EQ(std::reduce(all.wakeup_delays.counts.begin(), all.wakeup_delays.counts.end()), 50U);
  EXPECT_GT(own.short_sleep, 0us);
  EXPECT_GE(own.run, 1us);
  EXPECT_EQ(own.moves, all.moved);
  EXPECT_THAT(runtime().prometheus_text(), HasSubstr("hearth_wakeup_delay_seconds_count 50\n"));
  EXPECT_THROW(static_cast<void>(runtime().stats(runtime().workers())), std::out_of_range);
}

TEST_P(Observing, ATraceShowsRunsReservationsAndArrowsWithTheirReasons) {
  restart_without_spares();  // which would have rows of their own
  EXPECT_THROW(static_cast<void>(runtime().stop_trace()), std::logic_error);
  EXPECT_THROW(runtime().start_trace(1), std::invalid_argument);
  run([&] {
    runtime().start_trace();
    spawn({.name = awkward_name, .worker = this_fiber::worker()}, [] {
      for (int i = 0; i < 20; ++i) this_fiber::sleep_for(100us);
    }).join();
  });
  std::map<std::string, int> counts;
  std::map<int, std::array<nlohmann::json, 2>> arrows;
  const auto trace = nlohmann::json::parse(runtime().stop_trace());
  for (const auto& event : trace["traceEvents"]) {
    ++counts[event["ph"].get<std::string>() + " " + event["name"].get<std::string>()];
    if (event.value("cat", "") == "reservation") ++counts["reservation"];
    if (event.contains("bind_id"))
      arrows[event["bind_id"]][event.contains("flow_in") ? 1 : 0] = event;
  }
  EXPECT_EQ(counts["X a\"b\\c\uFFFD\uFFFD[31m<é>\uFFFD"], 21);
  EXPECT_GE(counts["X wake: pinned"], 20);
  EXPECT_GE(arrows.size(), 20U);
  for (auto& [id, ends] : arrows) {
    EXPECT_EQ(ends[0]["args"]["fiber"], ends[1]["args"]["fiber"]);
    EXPECT_LT(ends[0]["ts"], ends[1]["ts"]);
  }
  EXPECT_GT(counts["reservation"], 0);
  EXPECT_EQ(counts["M thread_name"], (2 * runtime().workers()) + 1);
}

TEST_P(Observing, ATraceKeepsItsNewestEventsWithinItsSize) {
  runtime().start_trace(std::size_t{32} * 1024);
  run([] {
    for (int i = 0; i < scaled(50'000); ++i) this_fiber::yield();
    this_fiber::set_name("the last");
  });
  const std::string trace = runtime().stop_trace();
  EXPECT_LT(trace.size(), 64U * 1024);
  EXPECT_THAT(trace, HasSubstr("the last"));
}

TEST_P(Observing, ATraceShowsRunsThatItsBeginningOrItsEndCutsThrough) {
  std::atomic<int> stage = 0;
  const auto hog = [&] {
    const int own = ++stage;
    hold_until([&] { return stage > own; });
    this_fiber::yield();
  };
  Task<void> first = runtime().spawn({.name = "first", .worker = 0}, hog);
  hold_until([&] { return stage == 1; });
  runtime().start_trace();
  ++stage;
  first.join();
  EXPECT_THAT(runtime().stop_trace(), HasSubstr(R"("name":"first")"));

  const Task<void> second = runtime().spawn({.worker = 0}, hog);
  hold_until([&] { return stage == 3; });
  runtime().start_trace();
  EXPECT_THAT(runtime().stop_trace(), HasSubstr(R"("tid":2,"name":"busy")"));
  ++stage;
}

TEST(Trace, KeepsNothingFromBeforeItsFullestTrackBegins) {
  using detail::TraceEvent;
  detail::Trace trace{1, sizeof(TraceEvent) * 2 * 16};
  const auto at = [](int time) { return detail::Instant{time * 1us}; };
  for (const int time : {10, 95})
    trace.add(detail::no_worker, {TraceEvent::Kind::wakeup, 1, at(time)});
  for (int time = 0; time < 100; ++time)
    trace.add({}, {TraceEvent::Kind::run, 1, at(time), at(time + 1)});
  const detail::Tracks tracks = trace.finish();
  ASSERT_EQ(tracks[0].size(), 16U);
  EXPECT_EQ(tracks[0].front().begin, at(84));
  ASSERT_EQ(tracks[1].size(), 1U);
  EXPECT_EQ(tracks[1].front().begin, at(95));
}

}  // namespace
}  // namespace hearth::test
