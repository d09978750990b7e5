/// @file
/// Threads set apart for one kind of blocking call.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <hearth/blocking.hpp>
#include <hearth/options.hpp>
#include <hearth/result.hpp>
#include <hearth/stats.hpp>
#include <memory>
#include <string>
#include <utility>

namespace hearth {

/// Settings for a BlockingPool.
struct BlockingPoolOptions {
  /// Required. The `pool` label of its metrics: any text of 1 to 256 bytes but `default`, which is
  /// blocking()'s. Pools of one name are summed.
  std::string name{};

  /// The most calls that may execute at once, at least 1. Threads start when needed, and end after
  /// two idle seconds.
  ///
  /// While a call is in one of hearth's waits, it lends its place to the calls of fibers that it
  /// started, and it goes on only when it has a place again. With a limit of 1, a wait for time or
  /// for I/O lends nothing. Calls that hold every place and wait for a queued one in any other way
  /// wait for ever, as in any pool of threads.
  unsigned threads = 16;

  /// The most calls that may wait for a thread, from 0 to `unbounded`. Beyond these, each running
  /// call may have one waiting that it made itself, or through the fibers that it started.
  std::size_t max_queued = 1024;
};

/// Gives one blocking driver threads and a queue of its own, so that it starves no other when it is
/// slow. It belongs to no Runtime: it may be static, and be used by any fibers and threads at once.
/// Runtime::prometheus_text() shows every pool. In a forked child it starts afresh.
///
///     hearth::BlockingPool database{{.name = "database", .threads = 16, .max_queued = 100}};
///     hearth::Result<Rows> rows = database.run([&] { return legacy_query(sql); });
class BlockingPool {
 public:
  /// Starts no thread yet. Throws `std::invalid_argument` for a bad setting, naming it.
  explicit BlockingPool(BlockingPoolOptions options);
  BlockingPool(const BlockingPool&) = delete;
  BlockingPool& operator=(const BlockingPool&) = delete;

  /// Does not wait for calls that are running or queued. They finish as they would have, and the
  /// threads end after them.
  ~BlockingPool();

  /// As blocking(), but on this pool's threads. If the queue is full it fails at once with
  /// `std::errc::resource_unavailable_try_again`, and `fn` does not run.
  ///
  /// A plain thread's call takes its turn on those threads too, so the limits hold for all callers.
  template <std::invocable F>
  [[nodiscard]] auto run(F&& fn) {
    return detail::outcome_through([this](const auto& work) { return run_work(work); },
                                   std::forward<F>(fn));
  }

  /// What it is doing, and has done.
  [[nodiscard]] BlockingStats stats() const noexcept;

  /// BlockingPoolOptions::name.
  [[nodiscard]] const std::string& name() const noexcept;

 private:
  struct State;

  Result<void> run_work(const std::function<void()>& work);

  std::unique_ptr<State> state_;
};

}  // namespace hearth
