// The protocol by which a thread passes between its own kernel thread and a fiber.
//
// Its code is in exactly one place, and the word says which side has it:
//
//   unhosted --open()--> own --leave()--> away --send_back()--> own --resign()--> unhosted
//
// The kernel thread saves its context, calls leave(), rings for the fiber, and sleeps. The fiber
// saves the context again before send_back(). A signal for the sleeper cannot be handled while the
// code is away, so it calls recall() and rings.
//
// A ring is the fiber's cancellation, which sticks until the fiber forgives it. The fiber forgives
// first and looks afterwards, and the ringer writes first and rings afterwards, so none is lost.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/atomic.hpp>

namespace hearth::detail {

class Passage {
 public:
  enum class Place : std::uint32_t { unhosted, own, away };

  // --- For the kernel thread ---

  [[nodiscard]] bool is_hosted() const noexcept {
    return place_.load(std::memory_order_acquire) != Place::unhosted;  // pairs with resign()
  }

  // Fails if the fiber has resigned.
  bool leave() noexcept {
    is_recalled_.store(false, std::memory_order_relaxed);
    return move(Place::own, Place::away);
  }

  void recall() noexcept { is_recalled_.store(true, std::memory_order_relaxed); }

  // What it sleeps on, for as long as that is `away`.
  [[nodiscard]] const void* word() const noexcept { return &place_; }

  // --- For both. Whoever finds that it has the code sees the context that the other saved. ---

  [[nodiscard]] bool is_away() const noexcept {
    return place_.load(std::memory_order_acquire) == Place::away;
  }

  // --- For the fiber ---

  void open() noexcept { place_.store(Place::own, std::memory_order_release); }

  [[nodiscard]] bool is_recalled() const noexcept {
    return is_recalled_.load(std::memory_order_relaxed);
  }

  // The caller then wakes the kernel thread.
  void send_back() noexcept { place_.store(Place::own, std::memory_order_release); }

  // Fails if the thread has just left its kernel thread.
  bool resign() noexcept { return move(Place::own, Place::unhosted); }

 private:
  bool move(Place from, Place to) noexcept {
    return place_.compare_exchange_strong(from, to, std::memory_order_acq_rel);
  }

  Atomic<Place> place_{Place::unhosted};
  Atomic<bool> is_recalled_{false};
};

}  // namespace hearth::detail
