// Where fibers wait for pthread's locks and conditions, which have no room for them: a table by
// address. Nothing here allocates, since an allocator's own locks come this way.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <hearth/detail/wait_queue.hpp>

#include "os/cpu.hpp"

namespace hearth::detail {

class Cooperation;

class alignas(os::cache_span) Lot {
 public:
  struct Holding {
    const void* lock = nullptr;
    const Cooperation* holder = nullptr;
    unsigned depth = 0;
    ListLink<Holding> link{};
  };

  // In the line for one address, from its making until it is released or destroyed.
  class Place {
   public:
    explicit Place(const void* address) noexcept;
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() { leave(); }

    [[nodiscard]] bool is_first() const noexcept;

    // Returns at once if it has been roused since the last call.
    std::errc wait(Awaiting what, Interrupt interrupt, Instant until) noexcept;

    // Returns false if it had been released.
    bool leave() noexcept;

    ListLink<Place> link;

   private:
    friend Lot;

    const void* address_;
    Lot& lot_;
    Waiter* waiter_ = nullptr;
    bool is_roused_ = false;
  };

  static Lot& of(const void* address) noexcept {
    constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
    return all[(reinterpret_cast<std::uintptr_t>(address) * golden) >> 56U];
  }

  void add(Holding& holding) noexcept;
  void remove(Holding& holding) noexcept;

  // Whether a fiber holds this lock, and is suspended.
  bool has_suspended_holder(const void* lock) noexcept;
  bool has_line(const void* address) noexcept;

  // Has the first in line try again.
  void rouse(const void* address) noexcept;

  // Takes up to `most` out of the line, and wakes them. The caller's own mutex orders this after
  // their arrival.
  void release(const void* address, std::size_t most) noexcept {
    if (places_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      release_slowly(address, most);
    }
  }

 private:
  using Line = List<Place, OwnLink>;

  Place* first(const void* address) const noexcept;
  void unlist(Place& place) noexcept;
  static void rouse(Place& place, Wakeups& wakeups) noexcept;
  void release_slowly(const void* address, std::size_t most) noexcept;

  [[gnu::visibility("hidden")]] static std::array<Lot, 256> all;
  static const int forgets_at_fork;

  SpinLock lock_;
  std::atomic<unsigned> places_{0};  // these two count the lists, for a look without the lock
  std::atomic<unsigned> held_{0};
  Line line_;
  List<Holding, OwnLink> holdings_;
};

}  // namespace hearth::detail
