// An open descriptor, and the protocol that makes closing it safe.
//
// Every call holds a Turn in its direction, or a Hold. close() interrupts them, and the last to
// leave releases the number, so no call can reach a later file that reuses it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <hearth/detail/checks.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <memory>
#include <span>
#include <system_error>
#include <vector>

#include "io/backend/edges.hpp"
#include "io/provenance.hpp"
#include "os/fd.hpp"

namespace hearth::detail {

class Descriptor {
 public:
  // The sole use of one direction, for the length of one public call. Taking it applies the
  // caller's cancellation and deadline. A null descriptor counts as closed.
  class Turn {
   public:
    // A call that gathers may take bytes that it must then put back, so it bars release().
    enum class Use : bool { plain, gathers };

    Turn(Descriptor* descriptor, Direction direction, Use use = Use::plain) noexcept;
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    [[nodiscard]] std::errc error() const noexcept { return error_; }

   private:
    EndsElsewhere if_checked_;  // once for the call, which may wait twice, or follow its packets
    Descriptor* descriptor_;
    Direction direction_;
    Use use_;
    Ticket first_ticket_;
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

  // Throws std::bad_alloc, and then leaves `fd` alone.
  Descriptor(os::Fd&& fd, Kind kind);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  void close() noexcept;

  // Closes this object, and returns the number still open.
  IoResult release() noexcept;

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

  // --- For the holder of a Turn or a Hold ---

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  void insist_on_nonblocking() const noexcept {
    if (provenance) provenance->insist_on_nonblocking(fd());
  }

  // Why a call in several steps must stop now: a close, a cancellation or a deadline.
  [[nodiscard]] std::errc interruption() const noexcept;

  // --- For the holder of a Turn ---

  // Waits until a call that found the descriptor not ready should try again.
  std::errc await(Direction direction) noexcept;

  // Sleeps, but is interrupted as await() is.
  std::errc pause(Direction direction, Duration length) noexcept;

  [[nodiscard]] Edges& edges() const noexcept { return edges_; }

  // Whether a read can wait without first trying, since the last one emptied the socket.
  [[nodiscard]] bool is_drained() const noexcept { return read_all && !edges_.has_ended(); }

  // For the read turn: bytes that were read and not delivered. They come before any still held.
  void put_back(std::span<const std::byte> bytes) noexcept;
  std::size_t take_unread(std::span<std::byte> into) noexcept;
  [[nodiscard]] bool has_unread() const noexcept {
    return has_unread_.load(std::memory_order_relaxed);
  }

  // A listener's queue may hold connections from before it was adopted, which lack its options.
  std::atomic<bool> has_older_connections{false};

  // What the last call in each direction left behind.
  std::atomic<bool> exhausted{false};  // an accept found no descriptor or memory free
  std::uint8_t waits_for_input = 0;
  bool read_all = false;            // the kernel said that a read left no byte behind
  bool met_control_record = false;  // of kernel TLS, which no read may pass in silence
  bool has_gap = false;             // there was no memory to put bytes back
  bool torn = false;                // a write_all failed part-way

 private:
  enum class Ending : std::uint8_t { close, close_elsewhere, release };

  std::errc enter(Direction direction, Turn::Use use) noexcept;
  void leave(Direction direction, Turn::Use use) noexcept;
  std::errc end(Ending ending, os::Fd* heir) noexcept;
  void depart(Wakeups& closers) noexcept;
  std::errc poll(Direction direction) noexcept;

  // What every call touches comes first.
  Kind kind_;
  std::atomic<bool> has_unread_{false};
  std::atomic<bool> closed_{false};  // written under the lock
  SpinLock lock_;                    // guards all that follows but the unread bytes
  std::array<bool, 2> is_taken_{};
  std::array<bool, 2> is_contended_{};  // the direction's queue may have a waiter
  Ending ending_ = Ending::close;
  unsigned users_ = 0;      // calls that hold a Turn or a Hold, or wait for a Turn
  unsigned gatherers_ = 0;  // those of them that gather
  Edges& edges_;
  os::Fd fd_;
  os::Fd closing_;  // an eventfd that interrupts poll(), made when first needed
  std::array<WaitQueue, 2> queues_;
  WaitQueue closers_;
  os::Fd* heir_ = nullptr;  // where the number goes, unless it is simply closed
  std::vector<std::byte> unread_;
  std::size_t unread_from_ = 0;

 public:
  // Set before any other thread knows of this object.
  std::unique_ptr<Provenance> provenance;
};

}  // namespace hearth::detail
