#include "io/backend/edges.hpp"

#include <pthread.h>

#include <memory>
#include <mutex>
#include <utility>

#include "fiber/fiber.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {
namespace {

// What `slot` points to, which is made by whoever first asks.
template <class T>
T& made_once(std::atomic<T*>& slot) {
  T* found = slot.load(std::memory_order_acquire);
  if (found != nullptr) return *found;
  auto made = std::make_unique<T>();
  return slot.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

// Descriptor numbers are the process's, so this must be too. It is a tree, as page tables are.
constexpr unsigned leaf_size = 1U << 8U;
constexpr unsigned branch_size = 1U << 11U;
using Leaf = std::array<Edges, leaf_size>;
using Branch = std::array<std::atomic<Leaf*>, branch_size>;

auto& root() noexcept {
  static constinit std::array<std::atomic<Branch*>, (1U << 31U) / leaf_size / branch_size> all{};
  return all;
}

}  // namespace

Edges& Edges::of(int fd) {
  [[maybe_unused]] static const bool is_registered =
      ::pthread_atfork(nullptr, nullptr, unlock_all) == 0;
  const auto number = static_cast<unsigned>(fd);
  Branch& branch = made_once(root()[number / leaf_size / branch_size]);
  return made_once(branch[number / leaf_size % branch_size])[number % leaf_size];
}

// For a forked child, whose parent's pollers may have held some of the locks.
void Edges::unlock_all() noexcept {
  for (const Branch* branch : root()) {
    if (branch == nullptr) continue;
    for (Leaf* leaf : *branch) {
      if (leaf == nullptr) continue;
      for (Edges& edges : *leaf) edges.lock_.unlock();
    }
  }
}

void Edges::open() noexcept {
  const std::lock_guard lock{lock_};
  is_closed_ = sides_[0].has_edge = sides_[1].has_edge = false;
  has_ended_.store(false, std::memory_order_relaxed);
  other_end.store(nullptr, std::memory_order_relaxed);
  name.store(0, std::memory_order_relaxed);
}

void Edges::close(Wakeups& wakeups) noexcept {
  const std::lock_guard lock{lock_};
  is_closed_ = true;
  for (Side& side : sides_) {
    if (IoWait* wait = side.wait.exchange(nullptr)) wakeups.claim(*wait);
  }
}

std::errc Edges::await(Direction direction, IoWait& wait, Instant until) noexcept {
  Side& side = sides_[index(direction)];
  {
    const std::lock_guard lock{lock_};
    if (is_closed_ || std::exchange(side.has_edge, false)) return no_error;
    side.wait.store(&wait, std::memory_order_relaxed);
  }
  wait.context->descriptor = wait.fd;
  const std::errc error = block(direction == Direction::read ? Awaiting::read : Awaiting::write,
                                wait, Interrupt::cancel_or_deadline, until);
  if (error != no_error) {
    const std::lock_guard lock{lock_};
    side.wait.store(nullptr, std::memory_order_relaxed);
  }
  return error;
}

// If a timer or a cancellation has won the wait, the edge is kept for the next.
IoWait* Edges::raise(Direction direction) noexcept {
  Side& side = sides_[index(direction)];
  const std::lock_guard lock{lock_};
  IoWait* wait = side.wait.load(std::memory_order_relaxed);
  side.wait.store(nullptr, std::memory_order_relaxed);
  side.has_edge = wait == nullptr || !claim(*wait);
  return side.has_edge ? nullptr : wait;
}

IoWait* Edges::claim_reader() noexcept {
  Side& side = sides_[index(Direction::read)];
  const std::lock_guard lock{lock_};
  IoWait* wait = side.wait.load(std::memory_order_relaxed);
  side.wait.store(nullptr, std::memory_order_relaxed);
  return wait != nullptr && claim(*wait) ? wait : nullptr;
}

}  // namespace hearth::detail
