// The part of a future's state that says when its outcome is there.
#pragma once

#include <array>
#include <cstdint>
#include <hearth/detail/inheritance.hpp>
#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/event.hpp>
#include <memory>

namespace hearth::detail {

struct Settling;

// A coroutine that suspended on a plain thread.
struct Continuation {
  void* coroutine = nullptr;
  Settling* awaited = nullptr;  // while it is in that one's list
  ListLink<Continuation> link;

  // As they were when it suspended.
  decltype(Inheritance::values) values;
  std::array<std::uint32_t, 2> float_mode{};  // the bits of an os::FloatMode
  std::uint64_t cut_short_at = 0;
};

struct Settling {
  Event ready;
  SpinLock lock;  // guards the next
  List<Continuation, OwnLink> continuations;
  std::shared_ptr<Settling> next_due;  // while its continuations wait for a shallower stack
};

// Wakes the waiters, and then runs the continuations. Deep inside another continuation, it leaves
// them to the outermost such call. It is called once for each future.
void announce(std::shared_ptr<Settling> future) noexcept;

}  // namespace hearth::detail
