// What a simulated fiber does: a coroutine that yields one action at a time.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <utility>
#include <variant>

#include "sim/memory.hpp"

namespace bench::sim {

struct Fiber;

// A channel, or a socket or pipe. The kernel wakes the waiters of those, as finished I/O on their
// last workers, so there is no waker to hand off to.
struct Mailbox {
  bool through_kernel = false;
  std::size_t capacity = std::numeric_limits<std::size_t>::max();
  std::deque<std::int64_t> messages{};
  std::deque<Fiber*> receivers{};
  std::deque<Fiber*> senders{};
};

struct Work {
  Duration compute{};
  Object* object = nullptr;
  Access access = Access::dependent;
};

struct SleepUntil {
  Instant time;
};

struct Send {
  Mailbox* to;
  std::int64_t message = 0;
};

struct Receive {
  Mailbox* from;
  std::int64_t* message = nullptr;
};

struct MaybeYield {};

using Action = std::variant<MaybeYield, Work, SleepUntil, Send, Receive>;

// It never ends: the simulation does.
class Program {
 public:
  // NOLINTBEGIN(readability-identifier-naming,readability-convert-member-functions-to-static)
  struct promise_type {
    Program get_return_object() noexcept { return Program{Handle::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(const Action& next) noexcept {
      action = next;
      return {};
    }
    void return_void() noexcept {}
    void unhandled_exception() { throw; }

    Action action;
  };
  // NOLINTEND(readability-identifier-naming,readability-convert-member-functions-to-static)

  Program(Program&& other) noexcept : handle_{std::exchange(other.handle_, {})} {}
  Program& operator=(Program&&) = delete;
  ~Program() {
    if (handle_) handle_.destroy();
  }

  void advance() { handle_.resume(); }
  [[nodiscard]] const Action& action() const noexcept { return handle_.promise().action; }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Program(Handle handle) noexcept : handle_{handle} {}

  Handle handle_;
};

}  // namespace bench::sim
