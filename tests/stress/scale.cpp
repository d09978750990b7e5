// usage: scale COUNT
//
// Parks, times and cancels a tenth of COUNT fibers and then COUNT, and prints what each took. It
// fails if one takes 5 KiB, or if nine tenths of that memory does not come back. Before Linux 6.13,
// COUNT is lowered to what vm.max_map_count allows.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ctime>
#include <fstream>
#include <hearth/hearth.hpp>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

double resident_kib() {
  double pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * ::getpagesize() / 1024;
}

// Without guard regions a stack takes two mappings.
std::size_t most_stacks() {
  constexpr int madv_guard_install = 102;
  if (::madvise(nullptr, 0, madv_guard_install) == 0) return SIZE_MAX;
  std::size_t mappings = 0;
  std::ifstream{"/proc/sys/vm/max_map_count"} >> mappings;
  return mappings * 9 / 10 / 2;
}

template <class Step>
void report(const char* what, std::size_t count, Step step) {
  const Clock::time_point began = Clock::now();
  step();
  std::cout << "  " << what << ": " << (Clock::now() - began) / count / 1ns << " ns each\n";
}

struct Peak {
  double resident_kib;
  std::clock_t left_at;
};

// Each fiber waits at a gate, then for a timer at its own time, and then for a cancellation.
Peak burst(std::size_t count) {
  hearth::Event gate;
  std::array<hearth::WaitGroup, 2> reached;
  for (hearth::WaitGroup& stage : reached) stage.add(count);
  std::atomic<std::size_t> cancelled = 0;
  std::vector<hearth::Task<void>> tasks(count);
  report("spawn and park", count, [&] {
    for (std::size_t i = 0; i < count; ++i) {
      tasks[i] = hearth::spawn([&, i] {
        reached[0].done();
        gate.wait();
        hearth::this_fiber::sleep_for(count * 100ns + (i * 7919 % count) * 200ns);
        reached[1].done();
        if (!hearth::this_fiber::sleep_for(1h + (i * 7919 % count) * 1us)) ++cancelled;
      });
    }
    reached[0].wait().value();
  });
  const double peak = resident_kib();
  report("wake, and set and fire a timer", count, [&] { gate.set(), reached[1].wait().value(); });
  const std::clock_t cancelled_at = std::clock();
  report("cancel a timer and join", count, [&] { tasks.clear(); });
  if (cancelled != count) throw std::runtime_error{"a cancellation was lost"};
  return {peak, cancelled_at};
}

void measure(std::size_t count) {
  std::cout << count << " fibers\n";
  hearth::Runtime runtime;
  const double before = resident_kib();
  const Peak peak = runtime.run([count] { return burst(count); });
  const double used = peak.resident_kib - before;
  const Clock::time_point ended = Clock::now();
  const double each = used / static_cast<double>(count);
  std::cout << "  memory: " << each << " KiB each\n";
  if (each >= (::getpagesize() / 1024.0) + 1)
    throw std::runtime_error{"a fiber takes too much memory"};
  while (resident_kib() - before > used / 10) {
    if (Clock::now() - ended > 1min) throw std::runtime_error{"the memory does not come back"};
    std::this_thread::sleep_for(20ms);
  }
  std::cout << "  nine tenths back after " << (Clock::now() - ended) / 1ms << " ms\n";
  // Stacks begin to go back after a second, so a long cancellation has shared the CPUs with that.
  const std::chrono::duration<double, std::ratio<1, CLOCKS_PER_SEC>> cpu{std::clock() -
                                                                         peak.left_at};
  std::cout << "  cancel, join and give back: " << std::lround(cpu / count / 1ns)
            << " ns of CPU each\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::size_t count = argc == 2 ? std::stoul(argv[1]) : 0;
  const auto memory = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::getpagesize());
  if (count < 100'000 || count > memory / 2 / 6144) {
    throw std::invalid_argument{"usage: scale COUNT, from 100000 to what half of the memory holds"};
  }
  const std::size_t possible = std::min(count, most_stacks());
  if (possible < count) std::cout << "Without guard regions, vm.max_map_count allows only these.\n";
  if (possible >= 100'000) measure(possible / 10);
  measure(possible);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "scale: " << error.what() << '\n';
  return 1;
}
