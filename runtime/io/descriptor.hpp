// An open, non-blocking descriptor, and the protocol that makes closing it safe.
//
// Every call holds a Turn in its direction. close() interrupts the holders, and the last of them to
// leave releases the number, so no call can reach a later file that reuses it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "io/lingering.hpp"
#include "os/fd.hpp"

namespace hearth::detail {

class EpollSet;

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

  // Keeps the number from being closed, for a call that takes no turn. False if it already is.
  class Hold {
   public:
    explicit Hold(Descriptor* descriptor) noexcept;
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    explicit operator bool() const noexcept { return descriptor_ != nullptr; }

   private:
    Descriptor* descriptor_ = nullptr;
  };

  enum class Kind : std::uint8_t { tcp, socket, pipe, file };

  Descriptor(os::Fd fd, Kind kind) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  void close() noexcept { static_cast<void>(end(nullptr)); }

  // Closes this object, and returns the number still open.
  IoResult release() noexcept;

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

  // Before any other thread knows of this object.
  void remove_on_close(std::string path) noexcept { path_ = std::move(path); }
  bool adopted_nonblocking = false;
  std::optional<AddressHash> bound_to;

  // --- For the holder of a Turn ---

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  // Tells this descriptor from earlier ones that had its number.
  [[nodiscard]] std::uint32_t serial() const noexcept { return serial_; }

  // Why a call in several steps must stop now: a close, a cancellation or a deadline.
  std::errc interruption() noexcept;

  // Blocks as detail::block() does, and is also interrupted by close(). The caller withdraws
  // `waiter` from its back end whatever the outcome.
  std::errc block(Direction direction, Waiter& waiter, Instant until = never) noexcept;

  // Before it is added to `set`. False if there is no memory to note that.
  [[nodiscard]] bool leave_on_close(const std::shared_ptr<const EpollSet>& set) noexcept;

  // Blocks a plain thread until the descriptor is ready.
  std::errc poll(Direction direction) noexcept;

  // For the read turn: bytes that were read and not delivered. They come before any still held.
  void put_back(std::span<const std::byte> bytes) noexcept;
  std::size_t take_unread(std::span<std::byte> into) noexcept;
  [[nodiscard]] bool has_unread() const noexcept {
    return unread_left_.load(std::memory_order_relaxed) != 0;
  }

  // Set while a read_exact may hold bytes that it would have to put back.
  std::atomic<bool> gathering{false};

  // What the last call in each direction left behind.
  bool drained = false;         // a read got less than it asked for, so the next would likely block
  bool exhausted = false;       // an accept found no descriptor or memory free
  bool raises_sigpipe = false;  // the kernel refused the flag that prevents it
  bool has_gap = false;         // there was no memory to put bytes back
  bool torn = false;            // a write_all failed part-way

 private:
  struct Lane {
    bool taken = false;
    Waiter* blocked = nullptr;
    WaitQueue queue;
  };

  std::errc end(int* keep_open) noexcept;
  void depart(Wakeups& closers) noexcept;
  Lane& lane(Direction direction) noexcept { return lanes_[static_cast<unsigned>(direction)]; }
  std::errc enter(Direction direction) noexcept;
  void leave(Direction direction) noexcept;

  os::Fd fd_;
  std::uint32_t serial_;
  Kind kind_;
  std::vector<std::byte> unread_;
  std::atomic<std::size_t> unread_left_{0};  // at the end of `unread_`

  SpinLock lock_;  // guards the rest
  bool closed_ = false;
  unsigned users_ = 0;  // calls that hold a Turn or wait for one
  std::array<Lane, 2> lanes_;
  WaitQueue closers_;
  int* keep_open_ = nullptr;  // where release() wants the number
  std::string path_;
  std::vector<std::weak_ptr<const EpollSet>> sets_;  // which end with their runtimes
  os::Fd closing_;  // an eventfd that interrupts poll(), made when first needed
};

}  // namespace hearth::detail
