// The live runtime under stress on machines that this one is not.
//
// HEARTH_TEST_TOPOLOGIES may name a directory of real machines' hwloc files. Its INDEX.tsv has a
// heading, then for each: the file, its origin, and its threads, cores, LLCs, LLC sizes, NUMA
// nodes, packages and CPU kinds.
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "support/live.hpp"
#include "support/sockets.hpp"
#include "topology/machine.hpp"

namespace hearth::test {
namespace {

// Passes numbered tokens round a ring of fibers that wait in every way, and returns their sum.
long circulate(unsigned workers, int tokens) {
  const Group group;
  std::deque<Channel<int>> ring;
  for (unsigned i = 0; i <= 2 * workers; ++i) ring.emplace_back(i % 3);
  Mutex mutex;
  long passed = 0;
  Scope scope;
  for (unsigned i = 0; i + 1 < ring.size(); ++i) {
    const SpawnOptions options{.priority = static_cast<Priority>(i % 3),
                               .worker = i % 7 == 0 ? std::optional{i % workers} : std::nullopt,
                               .group = i % 2 == 0 ? &group : nullptr};
    scope.spawn(options, [&, i] {
      while (const Result<int> token = ring[i].recv()) {
        const auto turn = i + static_cast<unsigned>(*token);
        if (turn % 5 == 0) this_fiber::sleep_for(turn % 200 * 1us);
        if (turn % 7 == 0) spawn([] { compute_for(5us); }).join();
        if (turn % 3 == 0) this_fiber::yield();
        ring[i + 1].send(*token);
        const std::lock_guard lock{mutex};
        ++passed;
      }
      ring[i + 1].close();
    });
  }
  scope.spawn([&] {
    for (int token = 1; token <= tokens; ++token) ring.front().send(token);
    ring.front().close();
  });
  long sum = 0;
  while (const Result<int> token = ring.back().recv()) sum += *token;
  scope.join();
  EXPECT_EQ(passed, 2L * workers * tokens);
  return sum;
}

// The worker of a fiber that waits for a timer and for I/O gets stuck.
void survive_a_stuck_worker() {
  Connection connection;
  std::atomic<bool> released = false;
  const Task<void> hog = spawn({.worker = this_fiber::worker()}, [&] {
    connection.near.write_all(bytes("x"));
    hold_until(released);
  });
  this_fiber::sleep_for(100us);
  released = true;
  EXPECT_EQ(read_text(connection.far), "x");
}

void stress(const std::string& topology, unsigned expected_workers) {
  SCOPED_TRACE(topology);
  Runtime runtime{Options{.topology = topology}};
  ASSERT_EQ(runtime.workers(), expected_workers);
  const int tokens = sanitized() ? 3 : 12;
  for (const char* policy : {"default", "default,reservation=strict,groups=wakeup", "reserve-only",
                             "any-idle", "never-migrate", "previous-first"}) {
    Task<long> sum = runtime.spawn([&] { return circulate(expected_workers, tokens); });
    runtime.set_policy(Policy::parse(policy));  // while it runs
    EXPECT_EQ(sum.join(), tokens * (tokens + 1) / 2) << policy;
  }
  runtime.set_policy({});
  runtime.run(survive_a_stuck_worker);
  const Stats stats = runtime.stats();
  EXPECT_EQ(stats.finished, stats.spawned);
}

class SyntheticShape : public testing::TestWithParam<std::pair<const char*, unsigned>> {};

INSTANTIATE_TEST_SUITE_P(, SyntheticShape,
                         testing::Values(std::pair{"pack:2 [numa] l3:2 l2:2 core:2 pu:2", 32},
                                         std::pair{"l3:1 core:35 pu:2", 70},
                                         std::pair{"l2:70 core:1 pu:1", 70},
                                         std::pair{"pack:2 [numa] l3:1 core:64 pu:2", 256},
                                         std::pair{"pack:2 [numa] l3:8 core:8 pu:2", 256}));

TEST_P(SyntheticShape, LosesNothing) { stress(GetParam().first, GetParam().second); }

using Row = std::vector<std::string>;

// The file's path takes the place of its name.
std::vector<Row> real_machines() {
  const char* directory = std::getenv("HEARTH_TEST_TOPOLOGIES");  // NOLINT(concurrency-mt-unsafe)
  if (directory == nullptr) return {};
  std::ifstream index{std::filesystem::path{directory} / "INDEX.tsv"};
  std::vector<Row> rows;
  std::string line;
  for (std::getline(index, line); std::getline(index, line);) {
    std::istringstream fields{line};
    Row& row = rows.emplace_back();
    for (std::string field; std::getline(fields, field, '\t');) row.push_back(field);
    row.at(0) = std::filesystem::path{directory} / row.at(0);
  }
  if (rows.empty()) throw std::runtime_error{"HEARTH_TEST_TOPOLOGIES has no INDEX.tsv with rows"};
  return rows;
}

TEST(RealShapes, HaveTheListedCountsAndLoseNothing) {
  const std::vector<Row> rows = real_machines();
  if (rows.empty()) GTEST_SKIP() << "HEARTH_TEST_TOPOLOGIES is not set";
  for (const Row& row : rows) {
    const auto listed = [&](std::size_t column) {
      return static_cast<unsigned>(std::stoul(row.at(column)));
    };
    const detail::MachineTotals found = detail::Machine::load(row[0]).totals();
    EXPECT_EQ((std::array{found.threads, found.cores, found.llcs, found.numa_nodes, found.packages,
                          found.cpu_kinds}),
              (std::array{listed(2), listed(3), listed(4), listed(6), listed(7), listed(8)}))
        << row[0];
    stress(row[0], listed(2));
  }
}

}  // namespace
}  // namespace hearth::test
