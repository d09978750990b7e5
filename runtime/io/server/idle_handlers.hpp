// The handlers of one server that are between requests, which its shutdown cancels.
//
// One is cancelled only where it has to wait, since a request may have come that it has yet to see.
// Shutdown cannot tell that of a handler which waits for input, and wakes it to look for itself.
//
//   handler, before each wait:  say what for;     if (closed, and no input has come) evict itself
//   shutdown:                   closed = true;    wake each that waits for input; evict the others
//
// All of it is sequentially consistent, so one side sees the other. A request touches no shared
// line but `closed`; the list changes only as a fiber first calls while_idle() and as it ends.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/fiber_local.hpp>
#include <hearth/server.hpp>
#include <memory>

#include "fiber/fiber.hpp"

namespace hearth::detail {

struct IdleHandler final : WaitObserver {
  enum class State : std::uint8_t { active, awaits_input, awaits_other, evicted };

  IdleHandler() = default;
  IdleHandler(const IdleHandler&) = delete;
  IdleHandler& operator=(const IdleHandler&) = delete;
  ~IdleHandler();

  void before_wait(Ticket ticket) noexcept override;
  void evict_if(State expected) noexcept;
  void evict_if(State expected, Listeners& due) noexcept;
  void notice_shutdown(Listeners& due) noexcept;

  std::atomic<State> state{State::active};
  std::atomic<int> input{-1};  // the descriptor that it last waited to read
  unsigned late_spells = 0;    // begun after shutdown
  Fiber* fiber = nullptr;
  WaitObserver* outer = nullptr;        // another server's, if their calls nest
  std::shared_ptr<IdleHandlers> owner;  // a fiber that is not a connection's may outlive the server
  ListLink<IdleHandler> link;
};

class IdleHandlers : public std::enable_shared_from_this<IdleHandlers> {
 public:
  [[nodiscard]] bool is_closed() const noexcept { return closed_.load(); }

  // Marks the calling fiber as between requests.
  IdleHandler& enter();

  void close() noexcept;

 private:
  friend struct IdleHandler;

  std::atomic<bool> closed_{false};
  FiberLocal<IdleHandler> own_;
  SpinLock lock_;
  List<IdleHandler, OwnLink> handlers_;
};

}  // namespace hearth::detail
