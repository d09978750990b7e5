// The state of a Scope, here only so that a Scope needs no allocation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <memory>

namespace hearth::detail {

struct Fiber;
struct SiblingLink;
class Scheduler;

struct ScopeAccess {
  template <class Scope>
  static auto& state(Scope& scope) noexcept {
    return scope.state_;
  }
};

// An exception and where it goes if nobody joins it, which may be after its runtime has ended.
struct Failure {
  std::exception_ptr exception;
  std::shared_ptr<const std::function<void(std::exception_ptr)>> handler;
};

// Lock order: the owner's lock, this lock, a child's lock.
struct ScopeState {
  // Under the lock. A place passes straight to the first spawner in line.
  void free_place(Wakeups& woken) noexcept {
    --places_taken;
    spawners.notify_while(
        woken, [this](Waiter& /*next*/) { return places_taken < limit; },
        [this](Waiter& /*next*/) { ++places_taken; });
    if (places_taken == 0) joiners.notify_all(woken);
  }

  Scheduler* scheduler = nullptr;
  std::size_t limit = 0;
  // If set, children fail alone: this gets each exception, and nothing is cancelled.
  const std::function<void(std::exception_ptr)>* on_failure = nullptr;
  Instant deadline = never;
  ListLink<ScopeState> link;  // among the owner's scopes, under the owner's lock
  bool was_made_in_exit = false;

  SpinLock lock;  // guards the rest
  bool cancelled = false;
  Fiber* owner = nullptr;
  List<Fiber, SiblingLink> children;
  std::size_t places_taken = 0;  // by children, and by spawners that are about to add one
  WaitQueue spawners;
  WaitQueue joiners;
  Failure failure;
  std::uint64_t cut_short_at = 0;  // the latest of the children that have ended
};

}  // namespace hearth::detail
