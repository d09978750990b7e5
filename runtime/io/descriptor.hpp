// An open, non-blocking descriptor, and the protocol that makes closing it safe.
//
// Every call holds a Turn in its direction. close() interrupts the holders, and the last of them to
// leave releases the number, so no call can reach a later file that reuses it.
#pragma once

#include <array>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <system_error>

#include "os/fd.hpp"

namespace hearth::detail {

enum class Direction : std::uint8_t { read, write };

// A count, or minus an errno.
using IoResult = long;

constexpr IoResult failure(std::errc error) noexcept { return -static_cast<IoResult>(error); }
constexpr std::errc error_of(IoResult result) noexcept { return static_cast<std::errc>(-result); }

class Descriptor {
 public:
  // The sole use of one direction, for the length of one public call. Taking it applies the
  // caller's cancellation and deadline. A null descriptor counts as closed.
  class Turn {
   public:
    Turn(Descriptor* descriptor, Direction direction) noexcept;
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    [[nodiscard]] std::errc error() const noexcept { return error_; }

   private:
    Descriptor* descriptor_;
    Direction direction_;
    std::errc error_;
  };

  explicit Descriptor(os::Fd fd) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  void close() noexcept;

  // --- For the holder of a Turn ---

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  // Tells this descriptor from earlier ones that had its number.
  [[nodiscard]] std::uint32_t serial() const noexcept { return serial_; }

  // Why a call in several steps must stop now: a close, a cancellation or a deadline.
  std::errc interruption() noexcept;

  // Blocks as detail::block() does, and is also interrupted by close(). The caller withdraws
  // `waiter` from its back end whatever the outcome.
  std::errc block(Direction direction, Waiter& waiter, Instant until = never) noexcept;

  // Blocks a plain thread until the descriptor is ready.
  std::errc poll(Direction direction) noexcept;

  // What the last call in each direction left behind.
  bool drained = false;    // a read got less than it asked for, so the next would likely block
  bool exhausted = false;  // an accept found no descriptor or memory free
  bool torn = false;       // a write_all failed part-way

 private:
  struct Lane {
    bool taken = false;
    Waiter* blocked = nullptr;
    WaitQueue queue;
  };

  // What the last user of a closed descriptor does after unlocking: closes it, then tells the
  // closers.
  struct Departure {
    Wakeups closers;
    std::array<os::Fd, 2> released;
  };

  void depart(Departure& departure) noexcept;
  Lane& lane(Direction direction) noexcept { return lanes_[static_cast<unsigned>(direction)]; }
  std::errc enter(Direction direction) noexcept;
  void leave(Direction direction) noexcept;

  os::Fd fd_;
  std::uint32_t serial_;

  SpinLock lock_;  // guards the rest
  bool closed_ = false;
  unsigned users_ = 0;  // calls that hold a Turn or wait for one
  std::array<Lane, 2> lanes_;
  WaitQueue closers_;
  os::Fd closing_;  // an eventfd that interrupts poll(), made when first needed
};

}  // namespace hearth::detail
