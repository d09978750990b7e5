// A fiber's stay inside hearth::cooperative().
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <hearth/this_fiber.hpp>
#include <optional>

#include "hooks/lot.hpp"
#include "io/result.hpp"
#include "os/clock.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {

// Of the calling thread's fibers.
void count_cooperating(int change) noexcept;

// Keeps the calling fiber on its worker, and that worker's locks hooked.
class Hooking {
 public:
  Hooking() noexcept { count_cooperating(1); }
  Hooking(const Hooking&) = delete;
  Hooking& operator=(const Hooking&) = delete;
  ~Hooking() { count_cooperating(-1); }

 private:
  PinGuard pin_;
};

class Cooperation {
 public:
  // A guest is a fiber outside cooperative(), which has one of these for a single call.
  enum class Guests : bool { refused, admitted };
  class Call;

  explicit Cooperation(bool is_guest = false) noexcept : is_guest_{is_guest} {}
  Cooperation(const Cooperation&) = delete;
  Cooperation& operator=(const Cooperation&) = delete;
  ~Cooperation();

  [[nodiscard]] bool is_guest() const noexcept { return is_guest_; }
  [[nodiscard]] bool has_waited() const noexcept { return has_waited_; }

  // In a hook's wait, or in one of hearth's own.
  [[nodiscard]] bool is_suspended() const noexcept { return !worker_->core.is_running(*fiber_); }

  // Every wait of a hook goes through here.
  template <class Wait>
  auto suspend(Wait wait) noexcept {
    has_waited_ = true;
    return wait();
  }

  // Returns false if a deadline or a cancellation came first.
  bool sleep_until(Instant time) noexcept;

  // True now and then, for calls that did not wait.
  bool is_due_to_give_way() noexcept { return ++calls_ % 16 == 0; }

  // For a call that a deadline or a cancellation fails. A library that retries whatever the error
  // is slowed down, so that it leaves the worker to others.
  IoResult refuse() noexcept;

  // As libc returns it: -1, with errno set once the hook ends.
  template <class Number = int>
  Number answer(IoResult result) noexcept {
    if (result < 0) error_ = static_cast<int>(-result);
    return static_cast<Number>(result < 0 ? -1 : result);
  }

  // The locks that it holds, as far as there is room.
  [[nodiscard]] bool holds_any() const noexcept {
    return std::ranges::any_of(holdings_, [](const auto& each) { return each.lock != nullptr; });
  }
  void note_locked(const void* lock) noexcept;
  void note_unlocked(const void* lock) noexcept;

 private:
  Lot::Holding* holding_of(const void* lock) noexcept;

  Worker* worker_ = Worker::current();
  Fiber* fiber_ = worker_->running();
  bool is_guest_;
  bool has_waited_ = false;
  bool is_in_hook_ = false;
  int error_ = 0;
  unsigned calls_ = 0;
  unsigned refusals_ = 0;
  std::array<Lot::Holding, 16> holdings_;
};

// One call of a hook. While it lasts, the fiber's own calls of libc are plain ones, as the
// scheduler's always are. It leaves errno as it found it, unless the call fails.
class Cooperation::Call {
 public:
  explicit Call(Guests guests) noexcept {
    const Worker* worker = fiber_worker();
    if (worker == nullptr || worker->core.state() != core::State::running ||
        worker->scheduler().is_in_forked_child()) {
      return;
    }
    const Extras* extras = worker->running()->extras.get();
    Cooperation* own = extras != nullptr ? extras->cooperation : nullptr;
    if (own == nullptr && guests == Guests::admitted) own = &guest_.emplace(true);
    if (own == nullptr || std::exchange(own->is_in_hook_, true)) return;
    self_ = own;
    self_->error_ = errno;
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (self_ == nullptr) return;
    self_->is_in_hook_ = false;
    errno = self_->error_;
  }

  // Null if the call is to be a plain one.
  [[nodiscard]] Cooperation* self() const noexcept { return self_; }

 private:
  Cooperation* self_ = nullptr;
  mutable std::optional<Cooperation> guest_;
};

// --- libc's times ---

inline bool is_valid(const timespec& time) noexcept {
  return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < 1'000'000'000;
}

inline Duration span_of(const timespec& time) noexcept {
  const Instant whole{saturate(std::chrono::seconds{time.tv_sec})};
  return later_by(whole, Duration{time.tv_nsec}).time_since_epoch();
}

inline Duration span_of(const timeval& time) noexcept {
  const Instant whole{saturate(std::chrono::seconds{time.tv_sec})};
  return later_by(whole, saturate(std::chrono::microseconds{time.tv_usec})).time_since_epoch();
}

// A later step of that clock is not followed.
inline Instant instant_of(clockid_t clock, const timespec& time) noexcept {
  timespec now{};
  ::clock_gettime(clock, &now);
  return from_now(span_of(time) - span_of(now));
}

inline timespec time_left_until(Instant time) noexcept {
  const Duration left = std::max(time - current_time(), Duration::zero());
  return *os::Timeout{std::min(left, Duration::max() - Duration{1})}.get();
}

}  // namespace hearth::detail
