#include "common/workloads.hpp"

#include <array>

namespace bench {
namespace {

using namespace std::chrono_literals;

Duration think_time(const Job& job, Duration usual) {
  return job.shape.parameters.think.value_or(usual);
}

void warm(Job& job) {
  job.handlers.assign(job.count,
                      {.state = job.shape.state, .think = think_time(job, job.shape.run)});
}

void visitors(Job& job) {
  warm(job);
  const Handler visitor{.compute = job.shape.run / 2, .think = 2 * long_sleep, .is_client = false};
  job.handlers.insert(job.handlers.end(), std::size_t{8} * job.shape.workers, visitor);
}

void hog(Job& job) {
  warm(job);
  const unsigned hogs = job.shape.parameters.hogs.value_or((job.shape.workers + 1) / 2);
  const Handler hog{.compute = 1ms, .think = long_sleep, .is_client = false};
  job.handlers.insert(job.handlers.end(), hogs, hog);
}

// Dealt round-robin, the heavy handlers land on every other worker, and quiet ones on the rest.
void skew(Job& job) {
  const Shape& shape = job.shape;
  const Handler heavy{shape.state, 4 * shape.run, think_time(job, shape.run / 2)};
  const Handler quiet{.think = 10 * long_sleep, .is_client = false};
  for (unsigned left = job.count; left > 0;) {
    const bool is_heavy = job.handlers.size() % shape.workers % 2 == 0;
    job.handlers.push_back(is_heavy ? heavy : quiet);
    if (is_heavy) --left;
  }
}

void compute(Job& job) {
  job.handlers.assign(job.count,
                      {.compute = job.shape.run, .think = think_time(job, job.shape.run)});
}

void erratic(Job& job) {
  warm(job);
  for (Handler& handler : job.handlers) handler.instead_of_walk = job.shape.run;
}

template <DataPlan::Request request>
void on_data(Job& job) {
  job.data = {request,
              job.shape.state,
              think_time(job, job.shape.run),
              job.shape.parameters.only_reads,
              false,
              job.shape.steps_per_ns};
}

void service(Job& job) {
  job.state = job.shape.state;
  job.work = think_time(job, job.shape.run);
}

// Two batch fibers fill a worker's L2 between them, so each switch costs them something.
void mixed(Job& job) {
  job.hogs = job.shape.parameters.hogs.value_or(2 * job.shape.workers);
  job.state = 2 * job.shape.state;
}

void tcp_rr(Job& job) {
  job.state = job.shape.parameters.state.value_or(0);
  job.work = think_time(job, 0ns);
}

using enum Workload::Runs;
using enum DataPlan::Request;

constexpr auto all_workloads = std::to_array<Workload>({
    {"warm", "handlers with cached state, 1.5 for each worker", both, 150, warm, true},
    {"visitors", "warm handlers, and short fibers that sleep long", both, 100.0 * 6 / 7, visitors,
     true},
    {"hog", "warm handlers, and fibers that compute for 1 ms at a time", both, 100, hog, true},
    {"skew", "heavy handlers that round-robin placement puts together", both, 100, skew, true},
    {"compute", "handlers with no state", both, 150, compute, true},
    {"erratic", "handlers whose sleeps turn long, and whose state comes and goes", both, 150,
     erratic, true},
    {"per-request", "`warm`, with a new fiber for each request", both, 150, on_data<per_request>},
    {"write-behind", "handlers with cached state, which now and then wake a fiber that computes",
     both, 50, on_data<write_behind>},
    {"shards", "a request walks one of 3 shards a worker, under its lock", both, 1600,
     on_data<shards>},
    {"fan-out", "a request spawns a fiber for each of 3 shards", both, 800, on_data<fan_out>},
    {"mixed", "batch fibers with warm state beside TCP pairs", both, 100, mixed, true},
    {"tcp-rr", "one-byte requests and responses over loopback", both, 100, tcp_rr, true},

    {"service", "many clients of one service fiber", simulated, 1600, service},
    {"tbench", "file-server traffic over loopback", simulated, 100},
    {"hackbench", "groups of 20 senders and 20 receivers, on channels", simulated, 100},
    {"hackbench-pipes", "the same on pipes", simulated, 100},
    {"schbench", "a messenger wakes workers that sleep, then multiply matrices", simulated, 100},
    {"producer-consumer", "a consumer reads the lines that its producer just wrote", simulated,
     100},
    {"stream", "fibers bound by memory bandwidth", simulated, 25},
    {"build", "fewer compute fibers than hardware threads", simulated, 50},
});

}  // namespace

Job Workload::job(const Shape& shape) const {
  Job job{name, shape, shape.count(load)};
  if (outline != nullptr) outline(job);
  return job;
}

std::span<const Workload> workloads() { return all_workloads; }

}  // namespace bench
