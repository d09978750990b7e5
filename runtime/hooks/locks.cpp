// pthread's locks and conditions.
//
// A lock suspends a fiber only if its holder is itself waiting. Otherwise it blocks the thread, as
// it always did: the holder is about to release it, and the caller may be in code that another
// fiber on this thread must not enter, such as an allocator.
#include <fcntl.h>

#include <atomic>
#include <cstdio>
#include <string_view>

#include "hooks/calls.hpp"
#include "hooks/cooperation.hpp"
#include "os/fd.hpp"

namespace hearth::detail {
namespace {

// How often a wait looks at the holder again, and how many looks in a row must find a thread
// asleep.
constexpr Duration holder_check_period = std::chrono::microseconds{500};
constexpr Duration longest_check_period = std::chrono::milliseconds{100};
constexpr unsigned looks_at_a_sleeper = 10;

template <class Number>
Number peek(Number& field) noexcept {
  return std::atomic_ref{field}.load(std::memory_order_relaxed);
}

// Rather than running, or waiting for a CPU or a page.
bool is_asleep(pid_t thread) noexcept {
  std::array<char, 64> text{};
  static_cast<void>(std::snprintf(text.data(), text.size(), "/proc/self/task/%d/stat", thread));
  const os::Fd file{::open(text.data(), O_RDONLY | O_CLOEXEC)};
  const ssize_t size = original::read(file.get(), text.data(), text.size());
  const std::string_view status{text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
  return status.substr(std::min(status.rfind(')'), status.size())).starts_with(") S");
}

struct MutexUse {
  [[nodiscard]] int try_lock() const { return original::pthread_mutex_trylock(lock); }
  [[nodiscard]] int lock_by(const timespec& time) const {
    return original::pthread_mutex_timedlock(lock, &time);
  }
  [[nodiscard]] pid_t owner() const { return peek(lock->__data.__owner); }

  // A recursive mutex would take any fiber on its owner's thread for its owner.
  [[nodiscard]] bool may_mistake_owner() const { return owner() != 0; }

  // One that this thread holds may be recursive, and the caller's own.
  [[nodiscard]] bool keeps_its_turn() const { return owner() != ::gettid(); }

  pthread_mutex_t* lock;
};

struct RwlockUse {
  [[nodiscard]] int try_lock() const {
    return writes ? original::pthread_rwlock_trywrlock(lock)
                  : original::pthread_rwlock_tryrdlock(lock);
  }
  [[nodiscard]] int lock_by(const timespec& time) const {
    return writes ? ::pthread_rwlock_timedwrlock(lock, &time)
                  : ::pthread_rwlock_timedrdlock(lock, &time);
  }
  [[nodiscard]] pid_t owner() const { return peek(lock->__data.__cur_writer); }
  [[nodiscard]] static bool may_mistake_owner() { return false; }
  [[nodiscard]] bool keeps_its_turn() const { return writes; }  // glibc lets readers pass writers

  pthread_rwlock_t* lock;
  bool writes;
};

template <class Use>
int try_once(Use use) noexcept {
  const bool is_anothers =
      use.may_mistake_owner() && Lot::of(use.lock).has_suspended_holder(use.lock);
  return is_anothers ? EBUSY : use.try_lock();
}

// Returns EBUSY once the holder is seen to be waiting.
template <class Use>
int block_thread_for(Cooperation& self, Use use, Instant until) noexcept {
  for (unsigned asleep = 0; asleep < looks_at_a_sleeper;) {
    if (Lot::of(use.lock).has_suspended_holder(use.lock)) break;
    if (current_time() >= until) return ETIMEDOUT;
    const os::Timeout next_look{std::chrono::system_clock::now().time_since_epoch() +
                                holder_check_period};
    if (const int outcome = use.lock_by(*next_look.get()); outcome != ETIMEDOUT) return outcome;
    const pid_t owner = use.owner();
    if (owner == ::gettid()) break;
    asleep = !self.is_guest() && is_asleep(owner) ? asleep + 1 : 0;
  }
  return EBUSY;
}

// An unlock inside cooperative() rouses the first in line. For any other, that one keeps looking.
// So do the rest, ever less often, since the first is pinned to a worker that may be stuck.
template <class Use>
int wait_in_line(Cooperation& self, Use use, Instant until) noexcept {
  const Hooking for_a_guest;
  Lot::Place place{use.lock};
  int outcome = place.is_first() ? try_once(use) : EBUSY;
  for (Duration period = holder_check_period; outcome == EBUSY;) {
    period = place.is_first() ? holder_check_period : std::min(4 * period, longest_check_period);
    const Instant next_look = std::min(until, from_now(period));
    static_cast<void>(
        self.suspend([&] { return place.wait(Awaiting::mutex, Interrupt::none, next_look); }));
    outcome = try_once(use);
    if (outcome == EBUSY && current_time() >= until) outcome = ETIMEDOUT;
  }
  place.leave();
  Lot::of(use.lock).rouse(use.lock);
  return outcome;
}

int noting(Cooperation& self, const void* lock, int outcome) noexcept {
  if (outcome == 0 || outcome == EOWNERDEAD) self.note_locked(lock);
  return outcome;
}

// A newcomer leaves a free lock to the line, or a fiber that locked again at once would starve
// that.
template <class Use>
int acquire(Cooperation& self, Use use, Instant until = never) noexcept {
  int outcome = EBUSY;
  if (!Lot::of(use.lock).has_line(use.lock) || !use.keeps_its_turn()) {
    outcome = try_once(use);
    if (outcome == EBUSY) outcome = block_thread_for(self, use, until);
  }
  return noting(self, use.lock, outcome == EBUSY ? wait_in_line(self, use, until) : outcome);
}

template <class Unlock, class Lock>
int unlock_with(Cooperation& self, Unlock unlock, Lock* lock) noexcept {
  self.note_unlocked(lock);
  const int outcome = unlock(lock);
  Lot::of(lock).rouse(lock);
  return outcome;
}

// glibc keeps a condition's attributes in these bits.
bool is_shared_with_processes(pthread_cond_t* condition) noexcept {
  return (peek(condition->__data.__wrefs) & 1U) != 0;
}

clockid_t clock_of(pthread_cond_t* condition) noexcept {
  return (peek(condition->__data.__wrefs) & 2U) != 0 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

// A signal that meets a timeout is not lost: the wait then succeeds.
int wait_on(Cooperation& self, pthread_cond_t* condition, pthread_mutex_t* mutex,
            Instant until) noexcept {
  Lot::Place place{condition};
  if (const int error = hooked::pthread_mutex_unlock(self, mutex); error != 0) return error;
  static_cast<void>(self.suspend(
      [&] { return place.wait(Awaiting::condition, Interrupt::cancel_or_deadline, until); }));
  const bool is_signalled = !place.leave();
  if (!is_signalled && interruption() != no_error) self.refuse();
  const int error = acquire(self, MutexUse{mutex});
  return error != 0 || is_signalled ? error : ETIMEDOUT;
}

bool can_wait_until(clockid_t clock, const timespec& time) noexcept {
  return (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) && is_valid(time);
}

}  // namespace

int hooked::pthread_mutex_lock(Cooperation& self, pthread_mutex_t* mutex) noexcept {
  return acquire(self, MutexUse{mutex});
}

int hooked::pthread_mutex_trylock(Cooperation& self, pthread_mutex_t* mutex) noexcept {
  return noting(self, mutex, try_once(MutexUse{mutex}));
}

int hooked::pthread_mutex_timedlock(Cooperation& self, pthread_mutex_t* mutex,
                                    const timespec* time) noexcept {
  return pthread_mutex_clocklock(self, mutex, CLOCK_REALTIME, time);
}

int hooked::pthread_mutex_clocklock(Cooperation& self, pthread_mutex_t* mutex, clockid_t clock,
                                    const timespec* time) noexcept {
  if (can_wait_until(clock, *time)) return acquire(self, MutexUse{mutex}, instant_of(clock, *time));
  return noting(self, mutex, original::pthread_mutex_clocklock(mutex, clock, time));
}

int hooked::pthread_mutex_unlock(Cooperation& self, pthread_mutex_t* mutex) noexcept {
  return unlock_with(self, original::pthread_mutex_unlock, mutex);
}

int hooked::pthread_rwlock_rdlock(Cooperation& self, pthread_rwlock_t* lock) noexcept {
  return acquire(self, RwlockUse{lock, false});
}

int hooked::pthread_rwlock_wrlock(Cooperation& self, pthread_rwlock_t* lock) noexcept {
  return acquire(self, RwlockUse{lock, true});
}

int hooked::pthread_rwlock_tryrdlock(Cooperation& self, pthread_rwlock_t* lock) noexcept {
  return noting(self, lock, original::pthread_rwlock_tryrdlock(lock));
}

int hooked::pthread_rwlock_trywrlock(Cooperation& self, pthread_rwlock_t* lock) noexcept {
  return noting(self, lock, original::pthread_rwlock_trywrlock(lock));
}

int hooked::pthread_rwlock_unlock(Cooperation& self, pthread_rwlock_t* lock) noexcept {
  return unlock_with(self, original::pthread_rwlock_unlock, lock);
}

int hooked::pthread_cond_wait(Cooperation& self, pthread_cond_t* condition,
                              pthread_mutex_t* mutex) noexcept {
  return is_shared_with_processes(condition) ? original::pthread_cond_wait(condition, mutex)
                                             : wait_on(self, condition, mutex, never);
}

int hooked::pthread_cond_timedwait(Cooperation& self, pthread_cond_t* condition,
                                   pthread_mutex_t* mutex, const timespec* time) noexcept {
  return pthread_cond_clockwait(self, condition, mutex, clock_of(condition), time);
}

int hooked::pthread_cond_clockwait(Cooperation& self, pthread_cond_t* condition,
                                   pthread_mutex_t* mutex, clockid_t clock,
                                   const timespec* time) noexcept {
  if (is_shared_with_processes(condition) || !can_wait_until(clock, *time))
    return original::pthread_cond_clockwait(condition, mutex, clock, time);
  return wait_on(self, condition, mutex, instant_of(clock, *time));
}

}  // namespace hearth::detail
