// A stateless model checker. It runs a scenario again and again, once for each way in which its
// threads can be interleaved and its loads can be stale, up to a bound on each.
//
// Memory follows the C++ model: a load may return any store that coherence, happens-before and, for
// sequentially consistent operations, their order do not rule out. It does not model loads of later
// stores, spurious failures, or stale values in a failed compare-and-swap.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

namespace model {

struct Bounds {
  unsigned preemptions = 2;
  unsigned stale_loads = 1;
  // Faults to plant in the code under test, which show that the checker would find them.
  bool drop_seq_cst = false;  // those operations only acquire and release
  bool drop_release = false;  // nothing releases
};

struct Verdict {
  std::string failure;  // empty if there is none
  std::uint64_t executions = 0;
};

Verdict explore(const Bounds& bounds, const std::function<void()>& scenario);

// For the scenario: runs up to three threads to their end. It fails if they all wait for ever.
void in_parallel(std::initializer_list<std::function<void()>> threads);

void require(bool holds, const char* otherwise);

// Blocks the calling thread. `ready` may use peek(), and no other atomic operation.
void await(const std::function<bool()>& ready);

using VectorClock = std::array<unsigned, 4>;  // the scenario itself is thread 0

class Location {
 public:
  explicit Location(std::uint64_t first) : stores_{{first}} {}
  Location(const Location&) = delete;
  Location& operator=(const Location&) = delete;
  ~Location() { self_ = nullptr; }

  [[nodiscard]] std::uint64_t peek() const noexcept { return stores_.back().value; }
  std::uint64_t load(std::memory_order order);
  void store(std::uint64_t value, std::memory_order order);

  // A read-modify-write: begin(), and then one of the other two with no step in between.
  std::uint64_t begin();
  void commit(std::uint64_t value, std::memory_order order);
  void abandon(std::memory_order order);

 private:
  struct Store {
    std::uint64_t value;
    bool is_seq_cst = false;
    VectorClock released{};
    VectorClock seen_at{};  // when each thread first wrote or read it, or zero
  };

  void step() const;
  static void observe(Store& store, std::memory_order order);
  void append(std::uint64_t value, std::memory_order order, VectorClock released);

  std::vector<Store> stores_;
  const Location* volatile self_ = this;  // so that a use after its end shows
};

// Ordinary data. Two uses that nothing orders are a failure.
class Plain {
 public:
  int& use();

 private:
  int value_ = 0;
  unsigned last_user_ = 0;
  unsigned last_use_ = 0;
};

}  // namespace model
