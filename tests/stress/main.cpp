// usage: stress SECONDS [SEED]
//
// Each round starts a runtime of some shape, runs every scenario on it at once under some faults,
// and ends it with fibers still waiting. A round's seed fixes its plan, though not its timing.
#include <atomic>
#include <csignal>
#include <future>
#include <iostream>
#include <random>
#include <string>

#include "api/access.hpp"
#include "stress/faults.hpp"
#include "stress/scenario.hpp"

namespace stress {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::array scenarios{pass_messages, take_locks,        grow_trees,
                               carry_bytes,   flood_a_primitive, fill_pools};
using Totals = std::array<std::uint64_t, scenarios.size()>;

std::atomic<std::uint64_t>& current_seed() {
  static std::atomic<std::uint64_t> seed{0};
  return seed;
}

hearth::Policy any_policy(Dice& dice) {
  const auto names = hearth::Policy::names();
  hearth::Policy policy =
      hearth::Policy::parse(dice.one_in(2) ? "default" : names[dice.below(names.size())]);
  if (dice.one_in(3)) policy.reservation = static_cast<hearth::Policy::Reservation>(dice.below(3));
  if (dice.one_in(3)) policy.min_run = static_cast<hearth::Policy::MinRun>(dice.below(3));
  for (bool* rule :
       {&policy.handoff, &policy.wait_warm, &policy.steal, &policy.balance, &policy.spin}) {
    *rule = *rule != dice.one_in(8);
  }
  return policy;
}

hearth::Options any_options(Dice& dice) {
  hearth::Options options{.workers = 1 + dice.below(dice.one_in(6) ? 64 : 4),
                          .policy = any_policy(dice)};
  if (dice.one_in(2)) options.io = hearth::IoBackend::epoll;
  if (dice.one_in(4)) options.topology = "pack:2 l3:2 core:8 pu:2";
  if (dice.one_in(8)) options.max_fibers = 1'000'000;
  if (dice.one_in(3)) options.spare_threads = 1 + dice.below(4);
  options.blocking_threads = 2;
  options.on_unhandled_exception = [](const std::exception_ptr& /*planned or injected*/) {};
  return options;
}

void arm_faults(Dice& dice) {
  Faults& all = faults();
  all.allocation.one_in = dice.one_in(3) ? 12 : 0;
  all.mapping.one_in = dice.one_in(3) ? 2 : 0;
  all.tiny_ring.one_in = dice.one_in(3) ? 1 : 0;
  all.refused_submit.one_in = dice.one_in(4) ? 8 : 0;
  all.short_transfer.one_in = dice.one_in(2) ? 4 : 0;
}

void meddle(hearth::Runtime& runtime, Dice& dice) {
  if (dice.one_in(4)) runtime.set_policy(any_policy(dice));
  if (dice.one_in(40)) {  // calls that block their threads, for spares to stand in for
    for (std::size_t i = dice.below(6); i > 0; --i)
      runtime.spawn([] { std::this_thread::sleep_for(5ms); }).detach();
  }
  if (dice.one_in(30)) static_cast<void>(runtime.fibers());
  if (dice.one_in(60)) runtime.start_trace(1U << 18U);
  const auto worker = static_cast<hearth::detail::WorkerId>(dice.below(runtime.workers()));
  ::pthread_kill(hearth::detail::RuntimeAccess::scheduler(runtime).resources(worker).thread,
                 SIGUSR1);
}

void run_round(std::uint64_t seed, Totals& totals) {
  current_seed() = seed;
  Dice dice{seed};
  arm_faults(dice);
  const auto left = std::make_shared<int>();
  {
    hearth::Runtime runtime{any_options(dice)};
    for (std::size_t i = dice.below(20); i > 0; --i)
      runtime.spawn([left] { hearth::Event{}.wait(); }).detach();
    std::vector<std::future<std::uint64_t>> running;
    for (const auto scenario : scenarios) {
      running.push_back(std::async(std::launch::async, scenario, std::ref(runtime), dice.fork()));
    }
    const Clock::time_point limit = Clock::now() + 90s;
    const bool is_quiet = dice.one_in(2);  // since any meddling would end a wait that was stuck
    for (std::size_t i = 0; i < running.size(); ++i) {
      while (running[i].wait_for(dice.moment() + 200us) != std::future_status::ready) {
        const bool hangs = Clock::now() > limit;
        if (hangs) std::cerr << runtime.dump();
        require(!hangs, "the round hangs");
        if (!is_quiet) meddle(runtime, dice);
      }
      totals[i] += running[i].get();
    }
  }
  require(left.use_count() == 1, "shutdown left a fiber behind");
}

}  // namespace

void require(bool holds, const char* otherwise) noexcept {
  if (holds) return;
  std::cerr << "seed " << current_seed() << ": " << otherwise << '\n';
  std::abort();
}

hearth::Task<void> Crew::spawn(const std::function<void(Dice&)>& body) {
  hearth::SpawnOptions options;
  if (dice_.one_in(5)) options.priority = static_cast<hearth::Priority>(dice_.below(3));
  if (dice_.one_in(6)) options.worker = dice_.below(runtime_.workers());
  return runtime_.spawn(options, [body, own = dice_.fork()]() mutable { body(own); });
}

void Crew::add(const std::function<void(Dice&)>& body) {
  if (!dice_.one_in(6)) return add_fiber(body);
  threads_.emplace_back([body, own = dice_.fork()]() mutable { body(own); });
}

void Crew::add_fiber(const std::function<void(Dice&)>& body) {
  // A fiber whose stack could not be recorded for want of memory never runs, and says so.
  for (hearth::Promise<void> started;; started = {}) {
    hearth::Future<void> start = started.get_future();
    hearth::Task<void> task = spawn([body, started = std::move(started)](Dice& own) {
      started.set_value();
      body(own);
    });
    if (start.get()) return fibers_.push_back(std::move(task));
  }
}

void Crew::join() {
  for (hearth::Task<void>& fiber : fibers_) fiber.join();
  threads_.clear();
}

}  // namespace stress

int main(int argc, char** argv) try {
  using namespace stress;
  if (argc < 2 || argc > 3) throw std::invalid_argument{"usage: stress SECONDS [SEED]"};
  const Clock::time_point end = Clock::now() + std::chrono::seconds{std::stoul(argv[1])};
  const std::uint64_t first = argc == 3 ? std::stoull(argv[2]) : std::random_device{}();
  std::cout << "from seed " << first << '\n' << std::flush;
  struct sigaction action{};
  action.sa_handler = [](int /*number*/) { ++faults().signals; };
  ::sigaction(SIGUSR1, &action, nullptr);

  Totals totals{};
  std::uint64_t seed = first;
  do {
    run_round(seed++, totals);
  } while (Clock::now() < end);
  const Faults& all = faults();
  std::cout << seed - first << " runtimes, " << totals[0] << " messages, " << totals[1]
            << " locks, " << totals[2] << " tree nodes, " << totals[3] << " bytes, " << totals[4]
            << " uses in floods, " << totals[5]
            << " blocking calls\nfaults: " << all.allocation.count << " allocations, "
            << all.mapping.count << " mappings, " << all.tiny_ring.count << " tiny rings, "
            << all.refused_submit.count << " refused submissions, " << all.short_transfer.count
            << " short or interrupted transfers, " << all.signals << " signals, " << all.resets
            << " resets, " << all.half_closes << " half closes\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "seed " << stress::current_seed() << ": " << error.what() << '\n';
  return 1;
}
