/// @file
/// A variable with a value for each fiber.
#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace hearth {

namespace detail {

using LocalValue = std::unique_ptr<void, void (*)(void*)>;

// It lives as long as its FiberLocal. A weak reference keeps its address from being reused.
struct LocalKey {};

void* find_local(const LocalKey* key) noexcept;
void* add_local(const std::shared_ptr<const LocalKey>& key, LocalValue value);

}  // namespace detail

/// Takes the place of `thread_local`, which a fiber shares with others and leaves behind when it
/// moves. Each fiber's value is built at its first use, and destroyed on that fiber when it ends,
/// newest first. A plain thread gets a value of its own too. Nothing is inherited at spawn.
///
/// Once a FiberLocal is destroyed, its values go sooner: each when its fiber next builds a value
/// for another.
///
///     hearth::FiberLocal<std::string> request_id;
///     *request_id = header;
template <class T>
class FiberLocal {
 public:
  /// Values start as `T()`.
  FiberLocal() : make_{[] { return T(); }} {}

  /// Values start as `make()`, which may be called on several fibers at once.
  template <class Make>
    requires std::is_invocable_r_v<T, const Make&>
  explicit FiberLocal(Make make) : make_{std::move(make)} {}

  FiberLocal(const FiberLocal&) = delete;
  FiberLocal& operator=(const FiberLocal&) = delete;
  ~FiberLocal() = default;

  /// The caller's value. Its address stays the same when the fiber moves.
  T& operator*() const {
    if (void* found = detail::find_local(key_.get())) return *static_cast<T*>(found);
    detail::LocalValue value{new T(make_()), [](void* own) { delete static_cast<T*>(own); }};
    return *static_cast<T*>(detail::add_local(key_, std::move(value)));
  }

  /// The same, by address.
  T* operator->() const { return std::addressof(**this); }

 private:
  std::shared_ptr<const detail::LocalKey> key_ = std::make_shared<detail::LocalKey>();
  std::function<T()> make_;
};

}  // namespace hearth
