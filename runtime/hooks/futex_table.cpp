#include "hooks/futex_table.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "sched/wait.hpp"

namespace hearth::detail::futex_table {
namespace {

using Sleepers = List<Sleeper, OwnLink>;

struct alignas(64) Bucket {
  SpinLock lock;
  Sleepers sleepers;
};

constexpr unsigned bucket_bits = 11;

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): addresses are the process's
constinit std::array<Bucket, 1U << bucket_bits> buckets;

const Word* word_of(Key key) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const Word*>(static_cast<std::uintptr_t>(key) / 2 * 2);
}

Bucket& bucket_of(Key key) noexcept {
  constexpr std::uint64_t golden_ratio = 0x9E37'79B9'7F4A'7C15;
  return buckets[(static_cast<std::uintptr_t>(key) * golden_ratio) >> (64 - bucket_bits)];
}

// Those that have been taken from a bucket. They are woken once its lock is free.
class Taken {
 public:
  explicit Taken(Waker waker) noexcept : waker_{waker} {}
  Taken(const Taken&) = delete;
  Taken& operator=(const Taken&) = delete;
  ~Taken() {
    while (Sleeper* sleeper = taken_.front()) {
      taken_.remove(*sleeper);
      rouse(*sleeper);
    }
  }

  // A fiber whose time has just run out does not count.
  long take(Bucket& bucket, Key key, long most, std::uint32_t bitset) noexcept {
    long count = 0;
    for (Sleeper* next = bucket.sleepers.front(); next != nullptr && count < most;) {
      Sleeper& sleeper = *std::exchange(next, Sleepers::after(*next));
      if (sleeper.key.load(std::memory_order_relaxed) != key || (sleeper.bitset & bitset) == 0 ||
          (sleeper.fiber.context != nullptr && !claim(sleeper.fiber))) {
        continue;
      }
      bucket.sleepers.remove(sleeper);
      sleeper.is_queued = false;
      taken_.push_back(sleeper);
      ++count;
    }
    return count;
  }

 private:
  void rouse(Sleeper& sleeper) const noexcept {
    Waiter& waiter = sleeper.fiber;
    if (waiter.context == nullptr) {
      const os::FutexWord* woken = &sleeper.woken;
      sleeper.woken.store(1, std::memory_order_release);
      os::futex_wake(woken);
    } else if (waker_ == Waker::running_fiber) {
      detail::wake(waiter);
    } else if (auto& fiber = static_cast<Fiber&>(*waiter.context);
               waiter.parked || fiber.word.finish_claim()) {
      fiber.scheduler->place_from_outside(fiber);
    }
  }

  Waker waker_;
  Sleepers taken_;
};

}  // namespace

bool enter(Sleeper& sleeper, std::uint32_t seen) noexcept {
  const Key key = sleeper.key.load(std::memory_order_relaxed);
  Bucket& bucket = bucket_of(key);
  const QuietLock lock{bucket.lock};
  if (peek(word_of(key)) != seen) return false;
  sleeper.is_urgent ? bucket.sleepers.push_front(sleeper) : bucket.sleepers.push_back(sleeper);
  sleeper.is_queued = true;
  return true;
}

bool leave(Sleeper& sleeper) noexcept {
  for (;;) {
    const Key key = sleeper.key.load(std::memory_order_relaxed);
    Bucket& bucket = bucket_of(key);
    const QuietLock lock{bucket.lock};
    if (sleeper.key.load(std::memory_order_relaxed) != key) continue;
    if (sleeper.is_queued) bucket.sleepers.remove(sleeper);
    return std::exchange(sleeper.is_queued, false);
  }
}

long wake(Key key, long most, std::uint32_t bitset, Waker waker) noexcept {
  Bucket& bucket = bucket_of(key);
  Taken taken{waker};
  const QuietLock lock{bucket.lock};
  return taken.take(bucket, key, most, bitset);
}

long requeue(Key from, Key to, long most_woken, long most_moved, const std::function<long()>& first,
             Waker waker) noexcept {
  Bucket& source = bucket_of(from);
  Bucket& target = bucket_of(to);
  Taken taken{waker};
  const QuietLock lower{std::min(&source, &target)->lock};
  std::optional<QuietLock> higher;
  if (&source != &target) higher.emplace(std::max(&source, &target)->lock);
  const long elsewhere = first();
  if (elsewhere < 0) return elsewhere;

  long woken = std::min(elsewhere, most_woken);
  long moved = elsewhere - woken;
  woken += taken.take(source, from, most_woken - woken, UINT32_MAX);
  for (Sleeper* next = source.sleepers.front(); next != nullptr && moved < most_moved;) {
    Sleeper& sleeper = *std::exchange(next, Sleepers::after(*next));
    if (sleeper.key.load(std::memory_order_relaxed) != from) continue;
    sleeper.key.store(to, std::memory_order_relaxed);
    ++moved;
    if (&source == &target) continue;
    source.sleepers.remove(sleeper);
    target.sleepers.push_back(sleeper);
  }
  return woken + moved;
}

void clear() noexcept {
  for (Bucket& bucket : buckets) {
    if (!bucket.sleepers.empty() || !bucket.lock.try_lock()) std::construct_at(&bucket);
    bucket.lock.unlock();
  }
}

}  // namespace hearth::detail::futex_table
