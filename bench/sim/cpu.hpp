// A simulated hardware thread: its time, and what it pays for the cache lines that it shares.
//
// A line is in the caches of its last writer and of those that have read it since. Reading it from
// elsewhere, or writing it while another holds it, costs a transfer by the distance. A line changes
// hands for one writer at a time, so writers also queue for it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/costs.hpp"
#include "sim/timeline.hpp"

namespace bench::sim {

using detail::Topology;
using detail::WorkerId;

// Where the CPUs' time went.
struct Account {
  [[nodiscard]] Duration scheduling() const noexcept { return switching + sharing + waking; }

  Duration working{};    // in fibers
  Duration switching{};  // from one to the next
  Duration sharing{};    // waiting for the scheduler's lines
  Duration waking{};     // in the system calls that park and unpark
  Duration spinning{};   // idle, and otherwise
  std::uint64_t transfers = 0;
};

class Cpu;

struct Line {
  WorkerId writer = detail::no_worker;
  detail::Distance reach{};        // of the farthest reader from the writer
  detail::Mask holders = 0;        // in the writer's shard
  std::vector<detail::Mask> afar;  // in each other, if there have been any
  Instant free_at;
  Cpu* listener = nullptr;  // whose spin a write ends
};

struct Hardware {
  Line& line_at(const void* address);

  const Topology& topology;
  const Costs& costs;
  Timeline timeline{};
  Account account{};
  std::unordered_map<std::uintptr_t, Line> lines{};
  std::vector<std::pair<std::uintptr_t, Line*>> recent{1U << 16U};  // direct-mapped, for speed
};

class Cpu {
 public:
  Cpu(Hardware& hardware, WorkerId own) noexcept : id{own}, hardware_{hardware} {}

  // The one whose code is running. Other code, such as a test's, is charged nothing.
  static Cpu*& current() noexcept {
    constinit thread_local Cpu* running = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
    return running;
  }

  static void read(const void* address) noexcept {
    if (Cpu* cpu = current()) cpu->share(cpu->hardware_.line_at(address));
  }

  static void write(const void* address) noexcept {
    if (Cpu* cpu = current()) cpu->own(cpu->hardware_.line_at(address));
  }

  void start(std::function<void()> body);
  [[nodiscard]] Instant now() const noexcept { return hardware_.timeline.now(); }
  void spend(Duration Account::* use, Duration length) noexcept;

  // Until that time, or a disturb() since the last spin.
  void spin(Instant until) noexcept;
  void disturb(Instant time);

  // As the kernel would: late for a time limit, and the later the longer it has slept.
  void park(Instant until) noexcept;
  void unpark();
  [[nodiscard]] bool is_parked() const noexcept { return parked_at_ != never; }

  const WorkerId id;

 private:
  void share(Line& line) noexcept;
  void own(Line& line) noexcept;
  detail::Mask& holders_here(Line& line) const;
  void sleep_until(Instant time) noexcept;

  Hardware& hardware_;
  const detail::Seat& seat_ = hardware_.topology.seat(id);
  Timeline::Thread* thread_ = nullptr;
  Instant parked_at_ = never;
  Instant disturbed_at_ = never;
  bool is_spinning_ = false;
  bool is_unparked_ = false;
};

// The core's shared structures, built of this, lie in their lines as the live ones do.
struct SimulatedMemory {
  template <class T>
  class Word {
   public:
    using Order = std::memory_order;

    explicit Word(T first) noexcept : value_{first} {}

    T load(Order /*order*/ = {}) const noexcept { return Cpu::read(this), value_; }
    void store(T value, Order /*order*/ = {}) noexcept { owned() = value; }
    T exchange(T value, Order /*order*/ = {}) noexcept { return std::exchange(owned(), value); }
    T fetch_add(T value, Order /*order*/ = {}) noexcept { return change(std::plus{}, value); }
    T fetch_or(T value, Order /*order*/ = {}) noexcept { return change(std::bit_or{}, value); }
    T fetch_and(T value, Order /*order*/ = {}) noexcept { return change(std::bit_and{}, value); }

    bool compare_exchange_strong(T& expected, T desired, auto... /*orders*/) noexcept {
      const bool matches = std::exchange(expected, owned()) == value_;
      if (matches) value_ = desired;
      return matches;
    }

    bool compare_exchange_weak(T& expected, T desired, auto... /*orders*/) noexcept {
      return compare_exchange_strong(expected, desired);
    }

   private:
    T& owned() noexcept { return Cpu::write(this), value_; }

    T change(auto operation, T operand) noexcept {
      T& value = owned();
      return std::exchange(value, operation(value, operand));
    }

    T value_;
  };

  class Lock {
   public:
    void lock() noexcept {
      while (!try_lock()) Cpu::current()->spend(&Account::sharing, 25ns);
    }
    bool try_lock() noexcept { return !held_.exchange(true); }
    void unlock() noexcept { held_.store(false); }

   private:
    Word<bool> held_{false};
  };
};

}  // namespace bench::sim
