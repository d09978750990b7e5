// What a simulated fiber does: a coroutine that yields one action at a time.
#pragma once

#include <coroutine>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <variant>

#include "core/home.hpp"
#include "sim/cpu.hpp"
#include "sim/memory.hpp"

namespace bench::sim {

struct Fiber;
struct Program;
using Home = detail::core::Home<SimulatedMemory>;

// The kernel wakes the waiters of the last two, as finished I/O on their last workers. A socket's
// sender may be before it: see policy/pair.hpp.
enum class Medium : std::uint8_t { channel, pipe, socket };

struct Mailbox {
  Medium medium = Medium::channel;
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

// The program is moved from. All children are of one kind.
struct Spawn {
  Program* child;
  Home* home = nullptr;
};

struct Join {};  // all of its children

// Around the actions of a Home::visit().
struct Arrive {
  Home* home;
};

struct Depart {};

using Action =
    std::variant<MaybeYield, Work, SleepUntil, Send, Receive, Spawn, Join, Arrive, Depart>;

// Only a child's may end.
struct Program {
  // NOLINTBEGIN(readability-identifier-naming,readability-convert-member-functions-to-static)
  struct promise_type {
    static void destroy(promise_type* self) noexcept { handle(*self).destroy(); }
    Program get_return_object() noexcept { return {{this, destroy}}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    auto yield_value(const Action& next) noexcept {
      action = next;
      return std::suspend_always{};
    }
    void return_void() noexcept {}
    void unhandled_exception() { throw; }

    Action action;
  };
  // NOLINTEND(readability-identifier-naming,readability-convert-member-functions-to-static)

  static std::coroutine_handle<> handle(promise_type& promise) noexcept {
    return std::coroutine_handle<promise_type>::from_promise(promise);
  }

  // Returns whether there is another action.
  [[nodiscard]] bool advance() const {
    handle(*state).resume();
    return !handle(*state).done();
  }

  std::unique_ptr<promise_type, void (*)(promise_type*)> state;
};

}  // namespace bench::sim
