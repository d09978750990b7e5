#include "io/backend/edges.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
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

template <class Use>
void for_each_edges(Use use) noexcept {
  for (const Branch* branch : root()) {
    if (branch == nullptr) continue;
    for (Leaf* leaf : *branch) {
      if (leaf != nullptr) std::ranges::for_each(*leaf, use);
    }
  }
}

}  // namespace

Edges& Edges::of(int fd) {
  [[maybe_unused]] static const bool is_registered = register_with_process();
  const auto number = static_cast<unsigned>(fd);
  Branch& branch = made_once(root()[number / leaf_size / branch_size]);
  return made_once(branch[number / leaf_size % branch_size])[number % leaf_size];
}

// A parent's pollers may have held some locks at a fork, and its held bytes are its own to push. At
// exit, the kernel would drop those of a socket that has input unread.
bool Edges::register_with_process() noexcept {
  const auto disown = [] {
    for_each_edges([](Edges& edges) {
      edges.held_in_ = -1;
      edges.lock_.unlock();
    });
  };
  const auto push = [] { for_each_edges([](Edges& edges) { edges.push_held(); }); };
  return ::pthread_atfork(nullptr, nullptr, disown) == 0 && std::atexit(push) == 0 &&
         std::at_quick_exit(push) == 0;
}

void Edges::open() noexcept {
  const std::lock_guard lock{lock_};
  is_closed_ = sides_[0].has_edge = sides_[1].has_edge = false;
  held_in_ = -1;
  misleads_.store(false, std::memory_order_relaxed);
  other_end.store(nullptr, std::memory_order_relaxed);
  name.store(0, std::memory_order_relaxed);
}

void Edges::close(Wakeups& wakeups) noexcept {
  const std::lock_guard lock{lock_};
  is_closed_ = true;
  push_locked();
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

bool Edges::hold(int fd) noexcept {
  const std::lock_guard lock{lock_};
  const bool is_first = std::exchange(held_in_, fd) < 0;
  if (is_closed_) push_locked();
  return is_first && !is_closed_;
}

void Edges::forget_held() noexcept {
  const std::lock_guard lock{lock_};
  held_in_ = -1;
}

void Edges::push_held() noexcept {
  const std::lock_guard lock{lock_};
  push_locked();
}

// The lock keeps the number from being closed. A user's own cork is left for the user to pull.
void Edges::push_locked() noexcept {
  const int fd = std::exchange(held_in_, -1);
  int is_corked = 0;
  socklen_t size = sizeof is_corked;
  if (fd >= 0 && ::getsockopt(fd, IPPROTO_TCP, TCP_CORK, &is_corked, &size) == 0 &&
      is_corked == 0) {
    ::setsockopt(fd, IPPROTO_TCP, TCP_CORK, &is_corked, size);
  }
}

}  // namespace hearth::detail
