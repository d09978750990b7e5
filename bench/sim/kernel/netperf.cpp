#include "sim/kernel/netperf.hpp"

#include <algorithm>
#include <queue>
#include <utility>

#include "common/random.hpp"
#include "sim/kernel/system.hpp"

namespace bench::sim::kernel {
namespace {

enum class Stage : std::uint8_t { sending, waking, reading };

// A process reads and replies, wakes its peer from within the send, and goes on until its next read
// blocks. Nothing preempts it, since that is far less than a time slice.
struct Process : Task {
  Object state{8192};   // assumed, as in `tcp-rr`
  Object packet{1024};  // the same
  Process* peer = nullptr;
  Stage stage = Stage::sending;
  Choice choice;  // for the peer, while `waking`
  bool is_client = false;
  bool is_asleep = true;
  bool has_mail = false;
};

class Netperf {
 public:
  Netperf(const Topology& topology, const Costs& costs, const Experiment& experiment)
      : costs_{costs},
        experiment_{experiment},
        memory_{topology, costs},
        system_{topology},
        random_{experiment.seed} {
    for (RunQueue& cpu : system_.cpus) {
      const Duration interval = balance_per_cpu * std::ssize(cpu.llc->cpus);
      cpu.llc_balanced_at -= from_nanos(random_.unit() * nanos(interval));
    }
  }

  Findings run() {
    run_for(experiment_.warm_up);
    totals_ = {};
    run_for(experiment_.measured);
    const double wakeups = std::max(totals_.wakeups, 1.0);
    const double elapsed = seconds(totals_.elapsed);
    return {
        totals_.wakeups / elapsed, totals_.moved / wakeups,
        seconds(totals_.busy) / elapsed / static_cast<double>(system_.cpus.size()),
        totals_.scan_limit * seconds(tick) / elapsed / static_cast<double>(system_.llcs.size())};
  }

 private:
  struct Totals {
    double wakeups = 0;
    double moved = 0;
    double scan_limit = 0;
    Duration busy{};
    Duration elapsed{};
  };

  // Each CPU that is not idle has one.
  using Event = std::pair<Instant, RunQueue*>;

  // Pairs are dealt evenly to the LLCs. Each process begins on a CPU with the fewest tasks.
  void start_pair(std::size_t pair) {
    const Llc& llc = system_.llcs[pair % system_.llcs.size()];
    Process& client = processes_.emplace_back();
    Process& server = processes_.emplace_back();
    client.is_client = true;
    client.peer = &server;
    server.peer = &client;
    client.cpu = client.recent = idlest_of(llc);
    server.cpu = server.recent = idlest_of(llc);
    enqueue(client, *client.cpu);
  }

  RunQueue* idlest_of(const Llc& llc) {
    std::vector<RunQueue*> cpus = llc.cpus;
    std::ranges::rotate(cpus,
                        cpus.begin() + static_cast<std::ptrdiff_t>(random_.below(cpus.size())));
    return std::ranges::min(cpus, {}, &RunQueue::tasks);
  }

  void run_for(Duration length) {
    for (const Instant end = now_ + length; now_ < end;) {
      const Instant next_tick = now_ + tick;
      while (!events_.empty() && events_.top().first < next_tick) {
        const auto [due, cpu] = events_.top();
        events_.pop();
        now_ = due;
        step(*cpu);
      }
      now_ = next_tick;
      on_tick();
    }
  }

  void on_tick() {
    while (started_ < experiment_.pairs &&
           experiment_.launch * started_ <= now_.time_since_epoch() * experiment_.pairs) {
      start_pair(started_++);
    }
    for (Process& process : processes_) age(process);
    for (RunQueue& cpu : system_.cpus) {
      balance_at_tick(cpu, experiment_.features, now_);
      if (cpu.is_idle && cpu.tasks() > 0) rouse(cpu);
    }
    for (const Llc& llc : system_.llcs) totals_.scan_limit += static_cast<double>(llc.scan_limit);
    totals_.elapsed += tick;
  }

  void step(RunQueue& cpu) {
    auto* process = static_cast<Process*>(cpu.current);
    if (process == nullptr) return schedule(cpu);
    if (process->stage == Stage::sending) return place_peer(*process);
    if (process->stage == Stage::waking) return wake_peer(*process);
    if (std::exchange(process->has_mail, false)) return answer(*process, {});
    block(*process);
  }

  void schedule(RunQueue& cpu) {
    if (cpu.waiting.empty()) {
      cpu.is_idle = true;
      if (cpu.core.size() > 1 && cpu.is_core_idle()) cpu.llc->has_idle_core = true;
      return;
    }
    auto& process = static_cast<Process&>(*cpu.waiting.front());
    cpu.waiting.pop_front();
    cpu.current = &process;
    answer(process, experiment_.context_switch);
  }

  // Assumed: half of a read's cost comes before it blocks.
  void answer(Process& process, Duration length) {
    process.stage = Stage::sending;
    for (Object* object : {&process.peer->packet, &process.state, &process.packet}) {
      length += memory_.use(*object, Access::dependent, process.cpu->id, now_);
    }
    work(process, length + (costs_.tcp_receive / 2) + costs_.tcp_send);
  }

  // The choice takes no lock, so its CPU still looks idle to other wakers until wake_peer().
  void place_peer(Process& waker) {
    Process& wakee = *waker.peer;
    if (!wakee.is_asleep) {
      wakee.has_mail = true;
      return read(waker, {});
    }
    waker.stage = Stage::waking;
    waker.choice = choose_cpu(wakee, waker, experiment_.features, now_);
    if (wakee.is_client) {
      ++totals_.wakeups;
      totals_.moved += waker.choice.cpu != wakee.cpu ? 1 : 0;
    }
    if (experiment_.race == 0ns || waker.choice.cpu == waker.cpu) return wake_peer(waker);
    waker.running += experiment_.race;
    totals_.busy += experiment_.race;
    events_.emplace(now_ + experiment_.race, waker.cpu);
  }

  // The scan is paid for here, so that it does not widen the race.
  void wake_peer(Process& waker) {
    enqueue(*waker.peer, *waker.choice.cpu);
    read(waker, from_nanos(waker.choice.scanned * costs_.same_llc));
  }

  void read(Process& process, Duration length) {
    process.stage = Stage::reading;
    work(process, length + (costs_.tcp_receive / 2));
  }

  // An idle CPU gets the task through its wake list, and queues it only once it is up.
  void enqueue(Process& process, RunQueue& cpu) {
    migrate(process, cpu);
    cpu.waiting.push_back(&process);
    process.is_asleep = false;
    process.queued_at = cpu.is_idle ? rouse(cpu) : now_;
    if (const Duration slept = process.queued_at - process.slept_at; slept < short_sleep) {
      add_sample(process.sleep_average, slept);
    } else {
      process.sleep_average /= 2;
    }
  }

  Instant rouse(RunQueue& cpu) {
    const Instant up = now_ + experiment_.idle_exit;
    cpu.is_idle = false;
    add_sample(cpu.idle_average, std::min(up - cpu.idle_since, 2 * short_sleep));
    events_.emplace(up, &cpu);
    return up;
  }

  void block(Process& process) {
    RunQueue& cpu = *process.cpu;
    cpu.current = nullptr;
    process.is_asleep = true;
    process.slept_at = now_;
    process.runnable += now_ - process.queued_at;
    if (!cpu.waiting.empty()) return schedule(cpu);
    if (experiment_.features.reserve) {
      cpu.reserved_until = std::max(cpu.reserved_until, now_ + process.sleep_average);
    }
    cpu.idle_since = now_;
    const bool balances = experiment_.features.idle_balance;
    events_.emplace(now_ + (balances ? balance_newly_idle(cpu, costs_) : 0ns), &cpu);
  }

  // Varied by a tenth either way, as in `tcp-rr`.
  void work(Process& process, Duration usual) {
    const auto is_busy = [](const RunQueue* cpu) { return cpu->current != nullptr; };
    const auto siblings =
        static_cast<double>(std::ranges::count_if(process.cpu->core, is_busy) - 1);
    const Duration length = from_nanos(nanos(usual) * (0.9 + (0.2 * random_.unit())) *
                                       (1 + (costs_.smt_slowdown * siblings)));
    process.running += length;
    totals_.busy += length;
    events_.emplace(now_ + length, process.cpu);
  }

  const Costs& costs_;
  const Experiment& experiment_;
  Memory memory_;
  System system_;
  std::deque<Process> processes_;
  Random random_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  Instant now_;
  unsigned started_ = 0;
  Totals totals_;
};

}  // namespace

Findings run_netperf(const Topology& topology, const Costs& costs, const Experiment& experiment) {
  return Netperf{topology, costs, experiment}.run();
}

}  // namespace bench::sim::kernel
