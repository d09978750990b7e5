/// @file
/// A value that follows a request into its fibers and blocking calls.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/inheritance.hpp>
#include <memory>
#include <utility>

namespace hearth {

namespace detail {

// Zero until its first use. No number is used twice, as an address might be.
using InheritedKey = std::atomic<std::uint64_t>;

// Both look in the caller's inheritance.
const std::shared_ptr<const void>* find_inherited(const InheritedKey& key) noexcept;
Inheritance inheritance_with(InheritedKey& key, std::shared_ptr<const void> value);

}  // namespace detail

/// A variable that is set for a block, such as a request's trace or its tenant. The fibers that the
/// block spawns, in any way, and its calls of blocking() and BlockingPool::run() see the same
/// value, and pass it on in turn. It works on plain threads too. A Server's handlers start with no
/// values, whatever the caller of Server::serve() has.
///
/// A value is immutable and shared, never copied, and is destroyed by the last to hold it: a
/// detached fiber keeps it after the block has ended.
///
///     hearth::Inherited<std::string> request_id;
///     const auto guard = request_id.set(header);
///     hearth::blocking([] { log(*request_id.get()); });
template <class T>
class Inherited {
 public:
  /// Keeps a value in force, and then restores the one before. Keep it on the stack: guards must
  /// end on the fiber or thread that made them, newest first, or the process terminates.
  class [[nodiscard]] Guard {
    friend Inherited;
    explicit Guard(detail::Inheritance inheritance) : guard_{std::move(inheritance)} {}

    detail::InheritanceGuard guard_;
  };

  /// Has no value anywhere. A global one is ready before any code runs.
  constexpr Inherited() noexcept = default;
  Inherited(const Inherited&) = delete;
  Inherited& operator=(const Inherited&) = delete;
  ~Inherited() = default;

  /// Sets the caller's value until the guard ends. Fibers that exist already keep theirs.
  Guard set(T value) const { return set_shared(std::make_shared<T>(std::move(value))); }

  /// The same for a value from share(), or one that cannot be moved. Null hides the caller's value,
  /// as for a fiber that will outlive the request.
  Guard set_shared(std::shared_ptr<const T> value) const {
    return Guard{detail::inheritance_with(key_, std::move(value))};
  }

  /// The caller's value, or null. It lasts until the guard that set it ends or, if it was
  /// inherited, until the fiber or the blocking call does.
  [[nodiscard]] const T* get() const noexcept {
    const auto* found = detail::find_inherited(key_);
    return found != nullptr ? static_cast<const T*>(found->get()) : nullptr;
  }

  /// The same with a share in it, to send through a Channel or to a thread of another library's.
  [[nodiscard]] std::shared_ptr<const T> share() const noexcept {
    const auto* found = detail::find_inherited(key_);
    return found != nullptr ? std::static_pointer_cast<const T>(*found) : nullptr;
  }

 private:
  mutable detail::InheritedKey key_{0};
};

}  // namespace hearth
