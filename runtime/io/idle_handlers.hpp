// The handlers of one server that are between requests, which its shutdown cancels at once.
//
//   handler:   state = idle;     if (closed) evict itself
//   shutdown:  closed = true;    evict each that is idle
//
// All of it is sequentially consistent, so one side sees the other. A request touches no shared
// line but `closed`; the list changes only as a fiber first waits and as it ends.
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

struct IdleHandler {
  enum class State : std::uint8_t { busy, idle, evicted };

  IdleHandler() = default;
  IdleHandler(const IdleHandler&) = delete;
  IdleHandler& operator=(const IdleHandler&) = delete;
  ~IdleHandler();

  void evict_if_idle() noexcept;

  std::atomic<State> state{State::busy};
  Fiber* fiber = nullptr;
  std::shared_ptr<IdleHandlers> owner;  // a fiber that is not a connection's may outlive the server
  ListLink<IdleHandler> link;
};

class IdleHandlers : public std::enable_shared_from_this<IdleHandlers> {
 public:
  [[nodiscard]] bool is_closed() const noexcept { return closed_.load(); }

  // Marks the calling fiber as idle.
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
