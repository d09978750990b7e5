// A fiber's state. Its job follows it in the same block of memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/job.hpp>
#include <hearth/detail/list.hpp>
#include <hearth/detail/scope_state.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/options.hpp>
#include <hearth/stats.hpp>
#include <memory>

#include "fiber/belongings.hpp"
#include "fiber/stack.hpp"
#include "fiber/switch.hpp"
#include "lockfree/wait_word.hpp"
#include "policy/record.hpp"
#include "policy/reservation.hpp"

namespace hearth::detail {

class GroupState;

// Whatever can wait: a fiber or a plain thread.
struct Context {
  [[nodiscard]] bool is_cancelled() const noexcept { return word.is_cancelled() && !shielded; }

  WaitWord word;
  bool is_fiber = false;
  bool shielded = false;
  Awaiting awaiting{};
  bool in_blocking_call = false;
  Instant deadline = never;
  int descriptor = -1;  // that a read or a write is waiting on
};

struct Fiber : Context {
  Fiber() noexcept { is_fiber = true; }

  [[nodiscard]] policy::FiberKey key() const noexcept {
    return policy::FiberKey{reinterpret_cast<std::uintptr_t>(this)};
  }

  [[nodiscard]] FiberStats stats() const noexcept {
    return {record.short_sleep(), record.run(), record.move_cost(), moves};
  }

  // Owned by whoever holds the fiber: its worker, its waker, or the queue that it is in.
  SavedContext saved = nullptr;
  Stack* stack = nullptr;  // null until its first run
  Fiber* next_in_inbox = nullptr;
  Instant stopped_at{};  // when its last run ended
  Instant due{};         // when it became runnable
  policy::FiberRecord record;
  std::uint32_t moves = 0;
  policy::Span patience{};  // while in an inbox
  bool pinned = false;
  bool was_woken = false;
  bool waits_out_window = false;
  bool made_scope = false;
  std::unique_ptr<Belongings> belongings;     // made when first needed, under `lock`
  std::atomic<Instant> calling_since{never};  // while it runs a child as a call

  // Fixed at spawn.
  Priority priority = Priority::normal;
  StackClass stack_class{};
  std::uint8_t block_alignment_log2 = 0;         // zero for a pooled block
  std::atomic<std::uint32_t> spawn_position{0};  // in its spawner's queue
  std::uint64_t id = 0;
  Scheduler* scheduler = nullptr;
  Job* job = nullptr;
  ScopeState* scope = nullptr;  // its owner, unless that is a Task
  std::shared_ptr<GroupState> group;

  Fiber* caller = nullptr;  // the joiner that runs it as a call, set before it is that one's callee
  ListLink<Fiber> sibling;  // under the scope's lock
  ListLink<Fiber> registered;  // under the registry's lock
  WorkerId registered_on = no_worker;

  // The Task's own.
  bool joined = false;
  bool lost_race = false;

  SpinLock lock;  // guards the rest
  bool finished = false;
  bool detached = false;
  Fiber* callee = nullptr;
  List<ScopeState, OwnLink> scopes;
  WaitQueue joiners;
  Failure failure;  // the fiber's own until it has finished
};

struct SiblingLink {
  static ListLink<Fiber>& of(Fiber& fiber) noexcept { return fiber.sibling; }
};

}  // namespace hearth::detail
