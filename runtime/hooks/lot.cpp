#include "hooks/lot.hpp"

#include <pthread.h>

#include <memory>
#include <mutex>

#include "hooks/cooperation.hpp"

namespace hearth::detail {

constinit std::array<Lot, 256> Lot::all{};

// The fibers in these lists do not come through a fork.
const int Lot::forgets_at_fork = ::pthread_atfork(nullptr, nullptr, [] {
  for (Lot& lot : all) std::construct_at(&lot);
});

Lot::Place::Place(const void* address) noexcept : address_{address}, lot_{of(address)} {
  const std::lock_guard lock{lot_.lock_};
  lot_.line_.push_back(*this);
  ++lot_.places_;
}

bool Lot::Place::is_first() const noexcept {
  const std::lock_guard lock{lot_.lock_};
  return lot_.first(address_) == this;
}

std::errc Lot::Place::wait(Awaiting what, Interrupt interrupt, Instant until) noexcept {
  Waiter self;
  std::unique_lock lock{lot_.lock_};
  if (std::exchange(is_roused_, false)) return no_error;
  waiter_ = &self;
  lock.unlock();
  const std::errc error = block(what, self, interrupt, until);
  lock.lock();
  waiter_ = nullptr;
  is_roused_ = false;
  return error;
}

bool Lot::Place::leave() noexcept {
  const std::lock_guard lock{lot_.lock_};
  if (!lot_.line_.contains(*this)) return false;
  lot_.unlist(*this);
  return true;
}

Lot::Place* Lot::first(const void* address) const noexcept {
  Place* place = line_.front();
  while (place != nullptr && place->address_ != address) place = Line::after(*place);
  return place;
}

void Lot::unlist(Place& place) noexcept {
  line_.remove(place);
  --places_;
}

void Lot::rouse(Place& place, Wakeups& wakeups) noexcept {
  place.is_roused_ = true;
  if (Waiter* waiter = std::exchange(place.waiter_, nullptr)) wakeups.claim(*waiter);
}

void Lot::rouse(const void* address) noexcept {
  if (places_ == 0) return;
  Wakeups wakeups;
  const std::lock_guard lock{lock_};
  if (Place* place = first(address)) rouse(*place, wakeups);
}

void Lot::release_slowly(const void* address, std::size_t most) noexcept {
  Wakeups wakeups;
  const std::lock_guard lock{lock_};
  for (Place* place = nullptr; most != 0 && (place = first(address)) != nullptr; --most) {
    unlist(*place);
    rouse(*place, wakeups);
  }
}

bool Lot::has_line(const void* address) noexcept {
  if (places_ == 0) return false;
  const std::lock_guard lock{lock_};
  return first(address) != nullptr;
}

void Lot::add(Holding& holding) noexcept {
  const std::lock_guard lock{lock_};
  holdings_.push_back(holding);
  held_.store(held_ + 1, std::memory_order_relaxed);
}

void Lot::remove(Holding& holding) noexcept {
  const std::lock_guard lock{lock_};
  holdings_.remove(holding);
  held_.store(held_ - 1, std::memory_order_relaxed);
}

bool Lot::has_suspended_holder(const void* lock) noexcept {
  if (held_ == 0) return false;
  const std::lock_guard guard{lock_};
  for (const Holding* each = holdings_.front(); each != nullptr; each = each->link.next) {
    if (each->lock == lock && each->holder->is_suspended()) return true;
  }
  return false;
}

}  // namespace hearth::detail
