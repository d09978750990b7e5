#include "common/job.hpp"

#include <fmt/format.h>

#include <cmath>
#include <iostream>
#include <stdexcept>

namespace bench {
namespace {

std::istream& operator>>(std::istream& in, Duration& duration) {
  double count = 0;
  in >> count;
  duration = from_nanos(count);
  return in;
}

}  // namespace

void write_job(std::ostream& out, const Job& job) {
  out << job.program << ' ' << job.workers << ' ' << job.count << ' ' << job.hogs << ' '
      << job.state << ' ' << job.work.count() << ' ' << job.interval.count() << ' ' << job.seed
      << ' ' << std::lround(job.steps_per_ns * 1e6) << ' ' << job.timing.warm_up.count() << ' '
      << job.timing.measured.count() << '\n';
  for (const Handler& handler : job.handlers) {
    out << handler.state << ' ' << handler.compute.count() << ' ' << handler.think.count() << ' '
        << handler.is_client << ' ' << handler.instead_of_walk.count() << '\n';
  }
}

Job read_job(std::istream& in) {
  Job job;
  in >> job.program >> job.workers >> job.count >> job.hogs >> job.state >> job.work >>
      job.interval >> job.seed >> job.steps_per_ns >> job.timing.warm_up >> job.timing.measured;
  if (!in) throw std::runtime_error{"expected a job on standard input, as hearth-bench writes it"};
  job.steps_per_ns /= 1e6;
  for (Handler h; in >> h.state >> h.compute >> h.think >> h.is_client >> h.instead_of_walk;) {
    job.handlers.push_back(h);
  }
  return job;
}

void write_figures(std::ostream& out, const Figures& f) {
  out << f.throughput << ' ' << f.background << ' ' << f.p50.count() << ' ' << f.p90.count() << ' '
      << f.p99.count() << ' ' << f.p999.count() << ' ' << f.longest_pause.count() << ' ' << f.cpus
      << ' ' << f.bytes_per_task.value_or(0) << '\n';
}

std::string as_lines(const Figures& figures) {
  return fmt::format("requests/s {:.1f}\np50 {}\np99 {}\nlongest pause {}\n", figures.throughput,
                     format_duration(figures.p50), format_duration(figures.p99),
                     format_duration(figures.longest_pause));
}

Figures read_figures(std::istream& in) {
  Figures f;
  double bytes = 0;
  in >> f.throughput >> f.background >> f.p50 >> f.p90 >> f.p99 >> f.p999 >> f.longest_pause >>
      f.cpus >> bytes;
  if (!in) throw std::runtime_error{"its answer was not a line of figures"};
  if (bytes > 0) f.bytes_per_task = bytes;
  if (f.throughput > 0) f.cpu_per_request = from_nanos(f.cpus / f.throughput * 1e9);
  return f;
}

}  // namespace bench
