// The part of a future's state that says when its outcome is there.
#pragma once

#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/event.hpp>

namespace hearth::detail {

struct Settling;

// A coroutine that suspended on a plain thread.
struct Continuation {
  void* coroutine = nullptr;
  Settling* awaited = nullptr;  // while it is in that one's list
  ListLink<Continuation> link;
};

struct Settling {
  // Wakes the waiters, and then runs the continuations. The caller must keep this alive.
  void announce() noexcept;

  Event ready;
  SpinLock lock;  // guards the next
  List<Continuation, OwnLink> continuations;
};

}  // namespace hearth::detail
