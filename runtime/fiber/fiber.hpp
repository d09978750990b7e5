// A fiber's state. Its job follows it in the same block of memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <hearth/detail/job.hpp>
#include <hearth/detail/list.hpp>
#include <hearth/detail/scope_state.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/options.hpp>
#include <memory>
#include <mutex>

#include "core/group.hpp"
#include "core/home.hpp"
#include "core/host.hpp"
#include "fiber/extras.hpp"
#include "fiber/stack.hpp"
#include "fiber/switch.hpp"
#include "lockfree/wait_word.hpp"
#include "os/float_mode.hpp"

namespace hearth::detail {

// What a fiber inherits from its spawner.
struct Lineage {
  bool is_exiting = false;       // it runs in exit(), or was started from there
  bool has_inheritance = false;  // see sched/inheritance.hpp
};

// Whatever can wait: a fiber or a plain thread.
struct Context {
  [[nodiscard]] bool is_cancelled() const noexcept { return word.is_cancelled() && !shielded; }

  // For work that was done on this one's behalf, with that work's own cut_short_at.
  void share_cut(std::uint64_t stamp) noexcept { cut_short_at = std::max(cut_short_at, stamp); }

  WaitWord word;
  bool is_fiber = false;
  bool shielded = false;
  Awaiting awaiting{};
  bool in_blocking_call = false;
  Instant deadline = never;
  int descriptor = -1;       // that a read or a write is waiting on
  bool is_observed = false;  // it is a fiber, with Extras::observer
  Lineage lineage;
  bool is_in_listener = false;     // for a cancellation, and so must not give way
  std::uint64_t cut_short_at = 0;  // see was_cut_short_since()
};

struct Fiber : Context, core::Entity {  // NOLINT(misc-multiple-inheritance): two plain records
  enum class Age : std::uint8_t { unseen, seen, trimmed };

  Fiber() noexcept { is_fiber = true; }

  // Owned by whoever holds the fiber: its worker, its waker, or the queue that it is in.
  SavedContext saved = nullptr;  // null until it is first switched to or from
  Stack* stack = nullptr;        // null until its first run, unless it was made with one
  Fiber* next_in_inbox = nullptr;
  core::Home<RealMemory>* home = nullptr;     // that it is visiting
  std::unique_ptr<Extras> extras;             // made when first needed, under `lock`
  std::atomic<Instant> calling_since{never};  // while it runs a child as a call

  // Fixed at spawn. Every wakeup reads the first two.
  Scheduler* scheduler = nullptr;
  std::shared_ptr<core::Group<RealMemory>> group;
  std::uint64_t id = 0;
  Job* job = nullptr;
  ScopeState* scope = nullptr;  // its owner, unless that is a Task
  os::FloatMode first_mode;     // its spawner's

  Fiber* caller = nullptr;  // the joiner that runs it as a call, set before it is that one's callee
  ListLink<Fiber> sibling;  // under the scope's lock
  ListLink<Fiber> registered;  // under the registry's lock
  WorkerId registered_on = no_worker;
  Age age = Age::unseen;  // to the trimmer, under the registry's lock

  // The first two are its holder's, and the others fixed at spawn. Here they need no padding.
  bool made_scope = false;
  policy::SendRecord sending;
  StackClass stack_class{};
  std::uint8_t block_alignment_log2 = 0;  // zero for a pooled block

  // The Task's own.
  bool joined = false;
  bool is_excused = false;
  bool was_made_in_exit = false;

  std::atomic<bool> follows_failure{false};  // it was cancelled because of an exception

  SpinLock lock;  // guards the rest
  bool finished = false;
  bool detached = false;
  Severity severity{};  // of the failure, and its own like that
  Fiber* callee = nullptr;
  List<ScopeState, OwnLink> scopes;
  WaitQueue joiners;
  Failure failure;  // the fiber's own until it has finished
};

// For the fiber itself, or its maker.
inline Extras& extras_of(Fiber& fiber) {
  if (!fiber.extras) {
    auto made = std::make_unique<Extras>();
    const std::lock_guard lock{fiber.lock};
    fiber.extras = std::move(made);
  }
  return *fiber.extras;
}

struct SiblingLink {
  static ListLink<Fiber>& of(Fiber& fiber) noexcept { return fiber.sibling; }
};

}  // namespace hearth::detail
