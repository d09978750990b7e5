#include "live/catalogue.hpp"

#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <string>

namespace bench {
namespace {

using namespace std::chrono_literals;
using Outline = std::function<Job(const Shape&)>;

constexpr std::size_t kib = 1024;

// Refuses, before allocating any of it, a job that would bring the machine to swap.
void check_memory(const Job& job) {
  const std::size_t each = job.program == "parked" ? 8 * kib : job.state + (16 * kib);
  std::size_t needed = each * (job.count + job.hogs);
  if (job.data) {
    const bool has_sessions = !job.data->has_shards();
    needed +=
        job.data->state * (has_sessions ? job.count : DataPlan::shards_per_worker * job.workers);
  }
  for (const Handler& handler : job.handlers) needed += handler.state + (16 * kib);
  if (needed > static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::getpagesize()) / 2) {
    throw std::invalid_argument{"this needs " + format_size(needed) +
                                ", which is more than half of this machine's memory"};
  }
}

Job staged(const Shape& shape) {
  return {"staged", shape.count(150), 0, shape.state, shape.parameters.think.value_or(shape.run)};
}

// Two batch fibers fill a worker's L2 between them, so each switch costs them something.
Job mixed(const Shape& shape) {
  return {"mixed", shape.count(100), shape.parameters.hogs.value_or(2 * shape.workers),
          2 * shape.state};
}

Job service(const Shape& shape) {
  return {"service", shape.count(1600), 0, shape.state, shape.parameters.think.value_or(shape.run)};
}

Outline sized(const std::string& program, std::size_t state) {
  return [=](const Shape& shape) {
    return Job{program, shape.count(100), 0, shape.parameters.state.value_or(state),
               shape.parameters.think.value_or(0ns)};
  };
}

Outline counted(const std::string& program, unsigned usual, Duration work = {}) {
  return [=](const Shape& shape) {
    const Parameters& given = shape.parameters;
    const unsigned count = given.handlers || given.load ? shape.count(100) : usual;
    return Job{program, count, 0, 0, given.think.value_or(work)};
  };
}

}  // namespace

Job Workload::job(const Shape& shape) const {
  Job job = outline(shape);
  job.workers = shape.workers;
  job.seed = shape.parameters.seed;
  check_memory(job);
  if (!shape.parameters.rate) return job;
  if (!takes_rate) {
    throw std::invalid_argument{std::string{name} + " has no open loop, so it takes no rate"};
  }
  const auto clients = job.count + std::ranges::count(job.handlers, true, &Handler::is_client);
  job.interval =
      std::max(1ns, from_nanos(1e9 * static_cast<double>(clients) / *shape.parameters.rate));
  return job;
}

std::vector<Workload> live_workloads() {
  std::vector<Workload> all;
  for (const PlacementWorkload& placement : placement_workloads()) {
    const auto outline = [&placement](const Shape& shape) {
      return Job{.program = "handlers", .handlers = placement.handlers(shape)};
    };
    all.push_back({placement.name, placement.description, outline, true});
  }
  for (const DataWorkload& data : data_workloads) {
    const auto outline = [&data](const Shape& shape) {
      return Job{.program = std::string{data.name},
                 .count = shape.count(data.load),
                 .data = data.plan(shape)};
    };
    all.push_back({data.name, data.description, outline});
  }
  all.insert(
      all.end(),
      {{"staged", "warm handlers that wait four times for each request", staged},
       {"mixed", "batch fibers with warm state beside TCP pairs", mixed, true},
       {"service", "many clients of one service fiber", service, true},
       {"tcp-rr", "one-byte requests and responses over loopback", sized("tcp-rr", 0), true},
       {"producer-consumer", "a consumer reads the lines that its producer just wrote",
        sized("producer-consumer", 16 * kib)},
       {"yield", "fibers that only yield", counted("yield", 2)},
       {"ping-pong", "pairs that pass a number back and forth on channels",
        counted("ping-pong", 1)},
       {"spawn", "empty fibers, spawned --handlers at a time and joined", counted("spawn", 1)},
       {"sleep", "how late a 50 us sleep ends", counted("sleep", 1, 50us)},
       {"parked", "the memory of 100,000 waiting fibers, run once", counted("parked", 100'000)},
       {"idle", "the CPU time of a runtime with nothing to do", counted("sleep", 1, 1h)}});
  return all;
}

}  // namespace bench
