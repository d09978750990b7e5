/// @file
/// Fibers that end before the block that started them.
#pragma once

#include <hearth/detail/job.hpp>
#include <hearth/detail/scope_state.hpp>
#include <hearth/options.hpp>
#include <utility>

namespace hearth {

/// Owns its child fibers, which may therefore refer to anything declared before it. Cancelling the
/// fiber that made the scope cancels the children. Its members may be called from any fiber or
/// thread, the children included.
///
///     hearth::Scope scope;
///     for (Shard& shard : shards) scope.spawn([&shard] { shard.load(); });
///     scope.join();
class Scope {
 public:
  /// Throws `std::logic_error` on a plain thread.
  Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Cancels the children and waits for them. An exception that join() has not rethrown goes to
  /// Options::on_unhandled_exception.
  ~Scope();

  /// Starts `fn` as a child, and discards its value. The child inherits the caller's deadline and
  /// the one in force where the scope was made. In a cancelled scope it starts cancelled.
  template <detail::Spawnable F>
  void spawn(const SpawnOptions& options, F&& fn) {
    detail::JobSource<void, F> source{std::forward<F>(fn)};
    start(options, source.recipe());
  }

  /// Starts `fn` with the default options.
  template <detail::Spawnable F>
  void spawn(F&& fn) {
    spawn(SpawnOptions{}, std::forward<F>(fn));
  }

  /// Waits until no child is left. The first exception to leave a child cancels the scope and is
  /// rethrown here; those that follow from it are dropped. Throws `std::logic_error` in a child.
  void join();

  /// Cancels the children, present and future.
  void cancel() noexcept;

 private:
  void start(const SpawnOptions& options, const detail::JobRecipe& recipe);

  detail::ScopeState state_;
};

}  // namespace hearth
