// One driver's calls in a loop on each of some connections, which have a fiber or a thread each.
#include <fmt/format.h>

#include <atomic>
#include <future>
#include <hearth/cooperative.hpp>
#include <hearth/hearth.hpp>
#include <thread>

#include "catalog/catalog.hpp"
#include "common/service.hpp"
#include "live/stage.hpp"

namespace {

using namespace std::chrono_literals;

// Returns whether the answer was right.
using Call = std::function<bool()>;

Call connect(const std::string& driver, const catalog::Settings& settings) {
  if (driver == "memcached") {
    const auto cache = std::make_shared<catalog::Cache>(settings.memcached_port);
    cache->set("key", "value", 1h);
    return [cache] { return cache->get("key") == "value"; };
  }
  if (driver != "postgres") throw std::invalid_argument{"--driver takes postgres or memcached"};
  const auto database = std::make_shared<catalog::Database>(settings.postgres);
  return [database, sql = std::string{"SELECT 42"}] { return database->query(sql) == "42"; };
}

struct Caller {
  void loop(const std::atomic<bool>& is_over, bool is_on_fiber) {
    while (!is_over) {
      if (!(is_on_fiber ? hearth::cooperative(call).value() : call()))
        throw std::runtime_error{"a wrong answer"};
      done.store(done.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
  }

  alignas(64) std::atomic<long> done{0};
  Call call;
};

void report(const std::vector<Caller>& callers, std::chrono::milliseconds duration) {
  const auto calls = [&] {
    long all = 0;
    for (const Caller& caller : callers) all += caller.done;
    return static_cast<double>(all);
  };
  std::this_thread::sleep_for(duration / 2);
  const bench::CpuMeter meter;
  const double before = calls();
  std::this_thread::sleep_for(duration);
  const double rate = (calls() - before) / bench::seconds(bench::Clock::now() - meter.began);
  fmt::print("{{\"throughput\": {}, \"cpu_per_request_ns\": {}}}\n", rate,
             1e9 * meter.cpus() / std::max(rate, 1.0));
}

}  // namespace

int main(int argc, char** argv) try {
  catalog::Settings settings;
  std::string driver = "postgres";
  std::string way = "cooperative";
  std::size_t count = 1;
  std::chrono::milliseconds duration = 500ms;
  example::CommandLine flags{"Calls one driver over and over, and prints JSON."};
  settings.add_flags(flags);
  flags.add("driver", "postgres or memcached", driver);
  flags.add("way", "cooperative or threads", way);
  flags.add("connections", "how many to open", count, 1, 10'000);
  flags.add("duration-ms", "the measured time, after half as long again", duration);
  if (!flags.parse(argc, argv)) return 0;
  if (way != "cooperative" && way != "threads")
    throw std::invalid_argument{"--way takes cooperative or threads"};
  example::raise_descriptor_limit();

  std::vector<Caller> callers(count);
  for (Caller& caller : callers) caller.call = connect(driver, settings);
  std::atomic<bool> is_over = false;
  std::optional<hearth::Runtime> runtime;
  if (way != "threads") runtime.emplace();
  std::vector<std::future<void>> threads;
  std::vector<hearth::Task<void>> fibers;
  for (Caller& caller : callers) {
    const auto loop = [&] { caller.loop(is_over, runtime.has_value()); };
    if (runtime) {
      fibers.push_back(runtime->spawn(loop));
    } else {
      threads.push_back(std::async(std::launch::async, loop));
    }
  }
  report(callers, duration);
  is_over = true;
  for (auto& thread : threads) thread.get();
  for (auto& fiber : fibers) fiber.join();
  return 0;
} catch (const std::exception& error) {
  return example::complain("driver_calls", error);
}
