#include "io/backend/edges.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "fiber/fiber.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

// --- The subscription ---

// One that nobody keeps may be for an earlier file of this number, and so is renewed.
inline IoResult Edges::subscribe(Direction direction, const std::shared_ptr<EpollSet>& set, int fd,
                                 Custody custody) noexcept {
  bool& is_kept = is_kept_[index(direction)];
  const bool keeps = custody == Custody::until_forgotten;
  if (keeps && is_kept && subscription_.is_in(direction, set.get())) [[likely]] {
    return 0;
  }
  const IoResult result = subscription_.join(direction, set, fd, *this);
  is_kept = result == 0 && (is_kept || keeps);
  is_subscribed_.store(subscription_.is_anywhere(), std::memory_order_relaxed);
  return result;
}

void Edges::unsubscribe(Direction direction, int fd) noexcept {
  subscription_.leave(direction, fd, *this);
  is_kept_[index(direction)] = false;
  is_subscribed_.store(subscription_.is_anywhere(), std::memory_order_relaxed);
}

// After a waiter has gone, gives the subscription to one that is left. Returns whether any is.
bool Edges::hand_over(Direction direction, Wakeups& wakeups) noexcept {
  const auto move_to = [&](const auto& heir) {
    if (subscription_.is_in(direction, heir.set->get())) return true;
    if (subscribe(direction, *heir.set, heir.fd, Custody::for_the_wait) == 0) return true;
    end_all(direction, wakeups);
    return false;
  };
  const IoWait* wait = sides_[index(direction)].wait.load(std::memory_order_relaxed);
  if (wait != nullptr && wait->set != nullptr) return move_to(*wait);
  if (const EdgeWatch* watch = latest_watch(direction)) return move_to(*watch);
  has_watches_ = std::ranges::any_of(both_directions,
                                     [&](Direction each) { return latest_watch(each) != nullptr; });
  return false;
}

void Edges::unwatch(int fd, Direction direction) noexcept {
  Wakeups wakeups;
  const std::lock_guard lock{lock_};
  if (!hand_over(direction, wakeups)) unsubscribe(direction, fd);
}

// --- The life of a number ---

void Edges::forget(int fd) noexcept {
  Wakeups wakeups;
  forget(fd, wakeups);
}

void Edges::forget(int fd, Wakeups& wakeups) noexcept {
  const std::lock_guard lock{lock_};
  for (const Direction direction : both_directions) {
    unsubscribe(direction, fd);
    end_all(direction, wakeups);
  }
  has_ended_.store(false, std::memory_order_relaxed);
}

void Edges::open(int fd) noexcept {
  forget(fd);
  const std::lock_guard lock{lock_};
  is_closed_ = false;
  for (Side& side : sides_) side.seen = side.count.load(std::memory_order_relaxed);
}

void Edges::close(Wakeups& wakeups) noexcept {
  const std::lock_guard lock{lock_};
  is_closed_ = true;
  for (const Direction direction : both_directions) {
    if (IoWait* wait = take_wait(direction, wakeups)) wakeups.claim(*wait);
  }
}

// --- A Descriptor's waits ---

std::errc Edges::await(Direction direction, IoWait& wait, Instant until) noexcept {
  Side& side = sides_[index(direction)];
  {
    Wakeups stranded;
    const std::lock_guard lock{lock_};
    const std::uint32_t count = side.count.load(std::memory_order_relaxed);
    if (is_closed_ || std::exchange(side.seen, count) != count) return no_error;
    const IoResult result = wait.set != nullptr
                                ? subscribe(direction, *wait.set, wait.fd, Custody::until_forgotten)
                                : 0;
    if (result < 0) [[unlikely]] {
      hand_over(direction, stranded);
      return error_of(result);
    }
    side.wait.store(&wait, std::memory_order_relaxed);
  }
  wait.context->descriptor = wait.fd;
  const std::errc error = block(direction == Direction::read ? Awaiting::read : Awaiting::write,
                                wait, Interrupt::cancel_or_deadline, until);
  if (error != no_error) {
    Wakeups stranded;
    const std::lock_guard lock{lock_};
    take_wait(direction, stranded);
  }
  return error;
}

inline IoWait* Edges::take_wait(Direction direction, Wakeups& wakeups) noexcept {
  Side& side = sides_[index(direction)];
  IoWait* wait = side.wait.load(std::memory_order_relaxed);
  side.wait.store(nullptr, std::memory_order_relaxed);
  if (has_watches_ && wait != nullptr) hand_over(direction, wakeups);
  return wait;
}

// --- Watches ---

Edges::Watches& Edges::list_for(const EdgeWatch& watch) noexcept {
  const bool is_exceptional =
      watch.direction == Direction::read && (watch.events & input_events) == 0;
  return is_exceptional ? exceptional_ : watches_[index(watch.direction)];
}

const EdgeWatch* Edges::latest_watch(Direction direction) const noexcept {
  const EdgeWatch* usual = watches_[index(direction)].back();
  return usual == nullptr && direction == Direction::read ? exceptional_.back() : usual;
}

Edges::Watching Edges::add(EdgeWatch& watch, Mark since, Custody custody) noexcept {
  const unsigned own = index(watch.direction);
  Wakeups stranded;
  const std::lock_guard lock{lock_};
  if (sides_[own].count.load(std::memory_order_relaxed) != since.counts[own])
    return Watching::needless;
  if (subscribe(watch.direction, *watch.set, watch.fd, custody) < 0) {
    hand_over(watch.direction, stranded);
    return Watching::impossible;
  }
  list_for(watch).push_back(watch);
  has_watches_ = true;
  return Watching::begun;
}

// A watch that an edge has ended is in no list, but its worker may still have the subscription.
void Edges::remove(EdgeWatch& watch) noexcept {
  Wakeups stranded;
  const std::lock_guard lock{lock_};
  if (Watches& list = list_for(watch); list.contains(watch)) list.remove(watch);
  if (!hand_over(watch.direction, stranded) && !is_kept_[index(watch.direction)])
    unsubscribe(watch.direction, watch.fd);
}

// --- Edges ---

inline std::uint32_t Edges::count_edge(Direction direction) noexcept {
  Atomic<std::uint32_t>& count = sides_[index(direction)].count;
  const std::uint32_t next = count.load(std::memory_order_relaxed) + 1;
  count.store(next, std::memory_order_release);  // pairs with mark()
  return next;
}

// A watch for other events is left, or one that subscribes at each wait would never sleep.
bool Edges::end_watches(Direction direction, std::uint32_t events, Wakeups& wakeups) noexcept {
  bool has_claimed = false;
  const auto end_in = [&](Watches& list) {
    for (EdgeWatch* next = list.front(); next != nullptr;) {
      EdgeWatch& watch = *std::exchange(next, Watches::after(*next));
      if ((events & (watch.events | broken_events)) == 0) continue;
      list.remove(watch);
      has_claimed |= wakeups.claim(*watch.waiter);
    }
  };
  end_in(watches_[index(direction)]);
  constexpr std::uint32_t usual = input_events | epoll_events_for[index(Direction::write)];
  if (direction == Direction::read && (events & ~usual) != 0) end_in(exceptional_);
  return has_claimed;
}

void Edges::end_all(Direction direction, Wakeups& wakeups) noexcept {
  count_edge(direction);
  end_watches(direction, broken_events, wakeups);
  if (IoWait* wait = sides_[index(direction)].wait.exchange(nullptr)) wakeups.claim(*wait);
}

// If a timer or a cancellation has won the Descriptor's wait, the edge is kept for its next.
Edges::Raised Edges::raise(Direction direction, std::uint32_t events) noexcept {
  Raised raised;
  Wakeups wakeups;
  const std::lock_guard lock{lock_};
  const std::uint32_t count = count_edge(direction);
  if (has_watches_) raised.woke_watch = end_watches(direction, events, wakeups);
  if (IoWait* wait = take_wait(direction, wakeups); wait != nullptr && claim(*wait)) {
    sides_[index(direction)].seen = count;
    raised.wait = wait;
  }
  return raised;
}

}  // namespace hearth::detail
