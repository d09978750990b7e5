// Who waits at which address, and waking them. futexes.hpp has the purpose.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <hearth/detail/wait_queue.hpp>

#include "hooks/caller.hpp"
#include "os/futex.hpp"

namespace hearth::detail::futex_table {

using Word = std::atomic<std::uint32_t>;

// The word may be a sanitizer's own.
template <class T>
[[gnu::no_sanitize_address]] T peek(const std::atomic<T>* word) noexcept {
  return __atomic_load_n(reinterpret_cast<const T*>(word), __ATOMIC_SEQ_CST);
}

// As in the kernel, calls that say that a word is private do not meet those that do not.
enum class Key : std::uintptr_t {};

inline Key key_of(const Word* word, bool is_private) noexcept {
  return Key{reinterpret_cast<std::uintptr_t>(word) + (is_private ? 0 : 1)};
}

struct Sleeper {
  Sleeper(Key at, std::uint32_t bits) noexcept : key{at}, bitset{bits} {}

  std::atomic<Key> key;  // which a requeue changes, under both locks
  std::uint32_t bitset;
  Waiter fiber{Unarmed{}};  // armed if it is one
  os::FutexWord woken{0};   // if it is a kernel thread
  bool is_urgent = false;   // it goes ahead of the others
  bool is_queued = false;
  ListLink<Sleeper> link;
};

// Fails if the word is no longer `seen`.
bool enter(Sleeper& sleeper, std::uint32_t seen) noexcept;

// For one that stops waiting of its own accord. Fails if a waker has taken it already.
bool leave(Sleeper& sleeper) noexcept;

// A fiber that is woken by the running one may go next on its worker. Only a waker that knows that
// it has not interrupted the scheduler can allow that.
enum class Waker : bool { any_thread, running_fiber };

// Each returns how many it has taken.
long wake(Key key, long most, std::uint32_t bitset, Waker waker) noexcept;

// `first` is called while nobody can enter. It returns how many it has taken elsewhere, which count
// against the limits, or else an error, which is then the answer.
long requeue(Key from, Key to, long most_woken, long most_moved, const std::function<long()>& first,
             Waker waker) noexcept;

void clear() noexcept;

}  // namespace hearth::detail::futex_table
