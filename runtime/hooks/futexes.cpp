#include "hooks/futexes.hpp"

#include "hooks/clocks.hpp"
#include "hooks/futex_table.hpp"
#include "hooks/objects.hpp"
#include "hooks/shared_pages.hpp"
#include "os/own_thread.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

using futex_table::Sleeper;
using futex_table::Waker;
using futex_table::Word;

// From <linux/futex.h>: see os/futex.hpp.
enum class FutexCommand : int {
  wait = 0,
  wake = 1,
  requeue = 3,
  compare_and_requeue = 4,
  wake_op = 5,
  wait_bitset = 9,
  wake_bitset = 10,
};
constexpr int private_flag = 128;
constexpr int realtime_flag = 256;

// The lock of one of malloc's arenas is held only by threads that run, and may be wanted where the
// scheduler cannot be entered again. So its waiters keep their worker, unless something is amiss.
constexpr std::chrono::milliseconds longest_arena_wait{100};

// See may_wait_for_borrower().
constexpr std::chrono::milliseconds longest_plain_wait{5};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): set once, before it is read
constinit AddressRange libc_data{};

// The main arena is the only lock in libc's initialised data. Any other is on the first page of its
// heap, which begins with a pointer to it.
bool is_arena(const Word* word) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(word);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* page = reinterpret_cast<const std::atomic<std::uintptr_t>*>(address / 4096 * 4096);
  return libc_data.contains(address) || futex_table::peek(page) == address;
}

// A fiber outside cooperative() holds its worker while it waits for a lock. If a suspended fiber
// inside has that lock, only a spare thread could run it, and this runtime has none.
bool may_wait_for_borrower() noexcept {
  const Worker* worker = fiber_worker();
  return worker != nullptr && worker->scheduler().borrowers != 0 &&
         worker->core.state() == core::State::running && worker->identity == nullptr &&
         this_caller().depth == 1 && !worker->scheduler().is_in_forked_child();
}

bool is_aligned(const Word* word) noexcept {
  return reinterpret_cast<std::intptr_t>(word) > 0 &&
         reinterpret_cast<std::uintptr_t>(word) % sizeof(Word) == 0;
}

class FutexCall {
 public:
  explicit FutexCall(const Call& call) noexcept
      : call_{call},
        word_{call.argument<Word*>(0)},
        operation_{call.argument<int>(1)},
        value_{call.argument<std::uint32_t>(2)},
        time_{call.argument<const timespec*>(3)},
        bitset_{command() == FutexCommand::wait_bitset || command() == FutexCommand::wake_bitset
                    ? call.argument<std::uint32_t>(5)
                    : UINT32_MAX} {}

  [[nodiscard]] FutexCommand command() const noexcept {
    return FutexCommand{operation_ & ~(private_flag | realtime_flag)};
  }

  [[nodiscard]] bool is_sleep() const noexcept {
    return is_wait() && is_served() && futex_table::peek(word_) == value_ && !is_arena(word_);
  }

  Verdict serve(Call& call) const noexcept {
    if (!is_served()) return is_wake() ? call.finish(call.make()) : Verdict::kernel;
    if (is_wait()) return wait(call);
    const Waker waker = call.give_up == nullptr ? Waker::running_fiber : Waker::any_thread;
    if (command() == FutexCommand::wake_op) return operate_and_wake(call, waker);
    return is_wake() ? call.finish(wake(word_, value_, waker)) : requeue(call, waker);
  }

 private:
  [[nodiscard]] bool is_wait() const noexcept {
    return command() == FutexCommand::wait || command() == FutexCommand::wait_bitset;
  }
  [[nodiscard]] bool is_wake() const noexcept {
    return command() == FutexCommand::wake || command() == FutexCommand::wake_bitset;
  }

  [[nodiscard]] bool is_private() const noexcept { return (operation_ & private_flag) != 0; }
  [[nodiscard]] futex_table::Key key_of(const Word* word) const noexcept {
    return futex_table::key_of(word, is_private());
  }

  // Another process may use the word. Or the kernel itself may wake it as a thread ends: then it
  // names that thread, or the wait has the form of glibc's join, whose word need not. Those who
  // wake or move waiters therefore look in both places.
  [[nodiscard]] bool needs_kernel() const noexcept {
    constexpr std::uint32_t thread_bits = 0x3FFF'FFFF;
    if (!is_wait()) return false;
    if (command() == FutexCommand::wait_bitset || shared_pages::may_include(word_)) return true;
    const std::uint32_t thread = value_ & thread_bits;
    return thread != 0 &&
           os::system_call(SYS_tgkill, os::system_call(SYS_getpid), thread, 0) != -ESRCH;
  }

  [[nodiscard]] bool is_served() const noexcept {
    if (!is_aligned(word_) || bitset_ == 0 || (!is_private() && needs_kernel())) return false;
    if ((operation_ & realtime_flag) != 0 && command() != FutexCommand::wait_bitset) return false;
    if (is_wait()) return call_.can_read(word_) && (time_ == nullptr || call_.is_time(time_));
    return is_wake() || command() == FutexCommand::requeue ||
           command() == FutexCommand::compare_and_requeue || command() == FutexCommand::wake_op;
  }

  // --- Waiting ---

  [[nodiscard]] clockid_t clock() const noexcept {
    return (operation_ & realtime_flag) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  }
  [[nodiscard]] bool has_absolute_time() const noexcept {
    return time_ != nullptr && command() == FutexCommand::wait_bitset;
  }

  Verdict wait(Call& call) const noexcept {
    call.is_restartable = time_ == nullptr;
    if (time_ != nullptr && !has_absolute_time() && !call.is_under_way)
      call.until = from_now(span_of(*time_));
    const bool was_under_way = std::exchange(call.is_under_way, true);
    const timespec* absolute = has_absolute_time() ? time_ : nullptr;
    long result = 0;
    do {
      if (absolute != nullptr) call.until = instant_of(clock(), *absolute);
      result = call.give_up == nullptr ? sleep_on_worker(call) : sleep_in_kernel(call);
    } while (result == -ETIMEDOUT && absolute != nullptr && !has_passed(clock(), *absolute));
    if (result == -EAGAIN && was_under_way) result = 0;  // it was woken on its way here
    return result == -EINTR ? Verdict::interrupted : call.finish(result);
  }

  long sleep_on_worker(const Call& call) const noexcept {
    if (time_ == nullptr && is_arena(word_)) {
      const long result = sleep_as_thread(os::now() + longest_arena_wait, os::never_give_up);
      if (result != -ETIMEDOUT) return result;
    }
    return sleep_as_fiber(
        call.until, call.futex_is_interruptible ? Interrupt::cancel_or_deadline : Interrupt::none);
  }

  long sleep_in_kernel(const Call& call) const noexcept {
    if (time_ != nullptr || !may_wait_for_borrower())
      return sleep_as_thread(call.until, *call.give_up);
    const long result = sleep_as_thread(os::now() + longest_plain_wait, *call.give_up);
    if (result != -ETIMEDOUT) return result;
    Caller& caller = this_caller();
    Fiber& fiber = *Worker::current()->running();
    const int error = errno;
    const bool was_pinned = std::exchange(fiber.pinned, true);
    caller.depth = 0;
    if (caller.deferral.is_active) caller.deferral.end();
    const long later_result = sleep_as_fiber(never, Interrupt::none);
    caller.depth = 1;
    fiber.pinned = was_pinned;
    errno = error;
    return later_result;
  }

  [[nodiscard]] long sleep_as_fiber(Instant until, Interrupt interrupt) const noexcept {
    Sleeper sleeper{key_of(word_), bitset_};
    sleeper.fiber.arm();
    if (!futex_table::enter(sleeper, value_)) return -EAGAIN;
    const RoutineTimeouts own_limit;
    const std::errc error = block(Awaiting::futex, sleeper.fiber, interrupt, until);
    if (error == no_error) return 0;
    futex_table::leave(sleeper);
    return interrupt != Interrupt::none && interruption() != no_error ? -EINTR : -ETIMEDOUT;
  }

  // A worker goes first, since those ahead of it might be fibers that it would have to run.
  [[nodiscard]] long sleep_as_thread(Instant until,
                                     const std::atomic<bool>& give_up) const noexcept {
    Sleeper sleeper{key_of(word_), bitset_};
    sleeper.is_urgent = os::is_own_thread;
    if (!futex_table::enter(sleeper, value_)) return -EAGAIN;
    const bool follows_clock = has_absolute_time() && !is_time_virtual();
    const timespec monotonic = os::as_timespec(until.time_since_epoch());
    const timespec* time = until == never ? nullptr : &monotonic;
    const int operation = static_cast<int>(FutexCommand::wait_bitset) | private_flag;
    while (sleeper.woken.load(std::memory_order_acquire) == 0) {
      const long result = os::system_call_unless(
          give_up, SYS_futex, &sleeper.woken, follows_clock ? operation_ | private_flag : operation,
          0, follows_clock ? time_ : time, nullptr, UINT32_MAX);
      if (result != -ETIMEDOUT && (result != -EINTR || !give_up)) continue;
      if (futex_table::leave(sleeper)) return result;
      while (sleeper.woken.load(std::memory_order_acquire) == 0) os::futex_wait(sleeper.woken, 0);
    }
    return 0;
  }

  // --- Waking ---

  long wake(const Word* word, std::uint32_t count, Waker waker) const noexcept {
    const long most = std::max(static_cast<int>(count), 1);
    const long woken = futex_table::wake(key_of(word), most, bitset_, waker);
    if (woken == most) return woken;
    const int operation = static_cast<int>(FutexCommand::wake_bitset) | (operation_ & private_flag);
    const long more =
        os::system_call(SYS_futex, word, operation, most - woken, nullptr, nullptr, bitset_);
    return woken != 0 ? woken + std::max(more, 0L) : more;  // one may have unmapped the word by now
  }

  // The kernel goes first, and so makes the comparison. Another process could not wake those in the
  // table, so they are woken now rather than moved to a word that it may use.
  Verdict requeue(Call& call, Waker waker) const noexcept {
    const auto* to = call.argument<const Word*>(4);
    if (!is_aligned(to)) return Verdict::kernel;
    long most_woken = static_cast<int>(value_);
    long most_moved = call.argument<int>(3);
    if (!is_private() && shared_pages::may_include(to)) most_woken += std::exchange(most_moved, 0);
    return call.finish(futex_table::requeue(
        key_of(word_), key_of(to), most_woken, most_moved, [&call] { return call.make(); }, waker));
  }

  Verdict operate_and_wake(Call& call, Waker waker) const noexcept {
    auto* other = call.argument<Word*>(4);
    const auto code = call.argument<std::uint32_t>(5);
    const unsigned change = (code >> 28U) & 7U;
    const unsigned comparison = (code >> 24U) & 15U;
    if (!is_aligned(other) || !call.can_read(other) || change > 4 || comparison > 5)
      return Verdict::kernel;
    const int given =
        static_cast<int>(code << 8U) >> 20;  // NOLINT(*-signed-bitwise): extends its sign
    const int bound = static_cast<int>(code << 20U) >> 20;  // NOLINT(*-signed-bitwise)
    auto operand = static_cast<std::uint32_t>(given);
    if ((code >> 31U) != 0) operand = 1U << (operand & 31U);

    std::uint32_t old = other->load();
    while (!other->compare_exchange_weak(old, std::array{operand, old + operand, old | operand,
                                                         old & ~operand, old ^ operand}[change])) {
    }
    const auto was = static_cast<int>(old);
    const std::array holds{was == bound, was != bound, was<bound, was <= bound, was> bound,
                           was >= bound};
    long woken = std::max(wake(word_, value_, waker), 0L);
    if (holds[comparison])
      woken += std::max(wake(other, call.argument<std::uint32_t>(3), waker), 0L);
    return call.finish(woken);
  }

  const Call& call_;
  const Word* word_;
  int operation_;
  std::uint32_t value_;
  const timespec* time_;  // of a wait
  std::uint32_t bitset_;
};

}  // namespace

Verdict serve_futex(Call& call) noexcept { return FutexCall{call}.serve(call); }

bool is_futex_sleep(const Call& call) noexcept { return FutexCall{call}.is_sleep(); }

bool is_bitset_wait(const Call& call) noexcept {
  return call.number() == SYS_futex && FutexCall{call}.command() == FutexCommand::wait_bitset;
}

void find_main_arena() {
  for (const LoadedObject& object : LoadedObject::all()) {
    for (const LoadedObject::Segment& segment : object.segments) {
      if (!object.is_libc() || segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
      const std::uintptr_t begin = object.range_of(segment).begin;
      libc_data = {begin, begin + segment.p_filesz};
    }
  }
}

void forget_futexes_in_child() noexcept { futex_table::clear(); }

}  // namespace hearth::detail
