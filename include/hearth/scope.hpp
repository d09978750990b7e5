/// @file
/// Fibers that end before the block that started them.
#pragma once

#include <hearth/detail/job.hpp>
#include <hearth/detail/scope_state.hpp>
#include <hearth/options.hpp>
#include <hearth/result.hpp>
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
  Scope() : Scope{unbounded} {}

  /// Lets at most `limit` children exist at once. Throws `std::invalid_argument` for 0.
  explicit Scope(std::size_t limit);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Cancels the children and waits for them. An exception that join() has not rethrown goes to
  /// Options::on_unhandled_exception. An error that a child returned is dropped.
  ~Scope();

  /// Starts `fn` as a child. If it returns a Result with an error, that fails the scope, as join()
  /// describes. So does a `grpc::Status`, with that adapter. Any other value is discarded. The
  /// child inherits the caller's deadline and the one in force where the scope was made. In a
  /// cancelled scope it starts cancelled.
  ///
  /// It throws as Runtime::spawn() does. It returns an error only if it has to wait for room and a
  /// deadline or cancellation ends the wait, and then leaves `fn` untouched. Children that all wait
  /// for room in their own scope wait for ever.
  template <detail::Spawnable F>
  Result<void> spawn(const SpawnOptions& options, F&& fn) {
    detail::JobSource<detail::ChildOutcome, F> source{std::forward<F>(fn)};
    return start(options, source.recipe());
  }

  /// Starts `fn` with the default options.
  template <detail::Spawnable F>
  Result<void> spawn(F&& fn) {
    return spawn(SpawnOptions{}, std::forward<F>(fn));
  }

  /// Waits until no child is left. The first exception to leave a child cancels the scope and is
  /// rethrown here; those that follow from it are dropped. An error that a child returns does the
  /// same, as a `std::system_error`, unless another child throws. Throws `std::logic_error` in a
  /// child.
  void join();

  /// Cancels the children, present and future. Those that then return
  /// `std::errc::operation_canceled` have done as they were asked, and do not make join() throw.
  void cancel() noexcept;

 private:
  friend struct detail::ScopeAccess;

  Result<void> start(const SpawnOptions& options, const detail::JobRecipe& recipe);

  detail::ScopeState state_;
};

}  // namespace hearth
