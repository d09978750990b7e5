/// @file
/// A place for data that many fibers use.
#pragma once

#include <atomic>
#include <concepts>
#include <functional>
#include <hearth/detail/visit.hpp>
#include <utility>

namespace hearth {

class Home;

namespace detail {

struct HomeState;

// Null if there is no memory for one.
HomeState* state_of(const Home& home) noexcept;

class Visit {
 public:
  explicit Visit(const Home& home) noexcept;
  explicit Visit(HomeState& home) noexcept;  // for a fiber that was spawned there
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    if (home_ != nullptr) end();
  }

 private:
  void end() noexcept;

  HomeState* home_ = nullptr;
  HomeState* outer_ = nullptr;
  Stay stay_;
};

}  // namespace detail

/// Stands for some data, such as a shard, a session or a table, and lives beside it. The scheduler
/// learns whether work on that data is faster if it all runs on one worker, whose cache then keeps
/// it. If so, visits go there.
///
///     struct Shard { hearth::Home home; hearth::Mutex mutex; Table table; };
///     auto row = shard.home.visit([&] {
///       const std::lock_guard lock{shard.mutex};
///       return shard.table.find(key);
///     });
///
/// It is a hint, and **no lock**: visits may run at the same time on several workers. Homes spread
/// themselves over the workers, and idle workers take visits that have waited too long.
///
/// Any thread may use one. It may be destroyed while visits are under way, even by one of them.
/// From its first use it takes 256 bytes, which are kept for later homes when it is destroyed.
class Home {
 public:
  constexpr Home() noexcept = default;

  /// A copy stands for other data, and knows nothing yet.
  constexpr Home(const Home& /*other*/) noexcept {}

  /// Changes nothing, so that a struct that holds a Home can be assigned.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment,cert-oop54-cpp)
  Home& operator=(const Home& /*other*/) noexcept { return *this; }

  ~Home();

  /// Calls `work` on the calling fiber, and returns what it returns or throws what it throws. The
  /// fiber may first move to another worker, as it may at any wait, and goes on from there. No
  /// deadline or cancellation interrupts that. `work` may wait, and may visit other homes.
  ///
  /// On a plain thread, in a pinned fiber, with Policy::homes off, and under any placement but
  /// `nearest`, it is a plain call.
  template <std::invocable F>
  decltype(auto) visit(F&& work) const {
    const detail::Visit visit{*this};
    return std::invoke(std::forward<F>(work));
  }

 private:
  friend detail::HomeState* detail::state_of(const Home& home) noexcept;

  mutable std::atomic<detail::HomeState*> state_{nullptr};
};

}  // namespace hearth
