// Simulated CPUs. Each runs ordinary code on a stack of its own, and takes no time until it spends
// some. The one that is furthest behind always runs next, so they interleave as real ones would.
//
// A cache line is held by its last writer and by those that have read it since. Reading it from
// elsewhere, or writing it while another holds it, costs a transfer by the distance. A line changes
// hands for one writer at a time, so writers also queue for it.
#pragma once

#include <exception>
#include <functional>
#include <hearth/detail/time.hpp>
#include <queue>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "common/results.hpp"
#include "fiber/stack_pool.hpp"
#include "fiber/switch.hpp"
#include "sim/costs.hpp"

namespace bench::sim {

namespace detail = hearth::detail;
using detail::never;

class Cpu;

// A timer that wakes the first of its CPUs that is parked.
struct Alarm {
  std::vector<Cpu*> cpus;
  Instant rings_at = never;
};

struct Hardware {
  struct Line {
    std::vector<Cpu*> holders;
    Cpu* writer = nullptr;  // that holds it alone
    Instant free_at;
    Cpu* listener = nullptr;  // whose spin a write ends
  };
  using Event = std::tuple<Instant, std::uint64_t, Cpu*, Alarm*>;  // the number keeps ties in order

  static std::uintptr_t line_of(const void* address) noexcept {
    return reinterpret_cast<std::uintptr_t>(address) & ~std::uintptr_t{line_bytes - 1};
  }
  void run_until(Instant time);  // rethrows what ends a CPU's code

  void set(Alarm& alarm, Instant time);

  const Topology& topology;
  const Costs& costs;
  Instant now{};
  Instant end{};
  Account account{};
  std::uint64_t posted = 0;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events{};
  std::unordered_map<std::uintptr_t, Line> lines{};
  detail::Switcher switcher{};
  detail::StackPool unused_pool{};
  detail::StackFactory stacks{};
  std::vector<Alarm> alarms = std::vector<Alarm>(topology.shards());
  std::exception_ptr failure{};
};

class Cpu {
 public:
  // `code` starts now, and must end before the hardware does.
  Cpu(Hardware& hardware, WorkerId own, std::function<void()> code);

  // The one whose code is running. Other code, such as a test's, is charged nothing.
  static constinit inline thread_local Cpu* current = nullptr;  // NOLINT(*-non-const-global-*)

  static void access(const void* address, bool writes) noexcept {
    const std::uintptr_t line = Hardware::line_of(address);
    if (current != nullptr && (current->held(line) ^ line ^ 1U) > (writes ? 0U : 1U))
      current->fetch(line, writes);
  }

  [[nodiscard]] Instant now() const noexcept { return hardware_.now; }
  void sleep_until(Instant time) noexcept;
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
  friend Hardware;

  static void enter(detail::Transfer transfer) noexcept;
  void resume_by(Instant time);
  void fetch(std::uintptr_t address, bool writes) noexcept;
  std::uintptr_t& held(std::uintptr_t line) noexcept { return held_[line / line_bytes % 1021]; }

  Hardware& hardware_;
  std::function<void()> code_;
  detail::Stack& stack_;
  detail::SavedContext context_;  // its own while it waits, and the hardware's while it runs
  std::array<std::uintptr_t, 1021> held_{};  // lines that need no fetch(), plus 1 if held alone
  Instant resumes_at_ = never;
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
    explicit Word(T first) noexcept : value_{first} {}

    T load(auto... /*order*/) const noexcept { return Cpu::access(this, false), value_; }
    void store(T value, auto... /*order*/) noexcept { owned() = value; }
    T exchange(T value, auto... /*order*/) noexcept { return std::exchange(owned(), value); }
    T fetch_add(T n, auto... /*order*/) noexcept { return (owned() += n) - n; }
    T fetch_sub(T n, auto... /*order*/) noexcept { return (owned() -= n) + n; }
    T fetch_or(T bits, auto... /*order*/) noexcept { return exchange(owned() | bits); }
    T fetch_and(T bits, auto... /*order*/) noexcept { return exchange(owned() & bits); }

    bool compare_exchange_strong(T& expected, T desired, auto... /*orders*/) noexcept {
      return std::exchange(expected, owned()) == value_ && (value_ = desired, true);
    }
    bool compare_exchange_weak(T& expected, T desired, auto... /*orders*/) noexcept {
      return compare_exchange_strong(expected, desired);
    }

   private:
    T& owned() noexcept { return Cpu::access(this, true), value_; }

    T value_;
  };

  struct Lock {
    void lock() noexcept {
      while (!try_lock()) Cpu::current->spend(&Account::sharing, Costs::pause);
    }
    bool try_lock() noexcept { return !held.exchange(true); }
    void unlock() noexcept { held.store(false); }

    Word<bool> held{false};
  };
};

}  // namespace bench::sim
