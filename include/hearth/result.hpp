/// @file
/// The value or error that a call returns.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

namespace hearth {

template <class T>
class Result;

/// Selects the error constructor of a Result whose value type is itself an error code.
struct Unexpect {
  explicit Unexpect() = default;
};

/// The tag, as in `return {hearth::unexpect, error};`.
inline constexpr Unexpect unexpect{};

namespace detail {

template <class T>
inline constexpr bool is_result = false;
template <class T>
inline constexpr bool is_result<Result<T>> = true;

template <class E>
concept ErrorLike =
    std::same_as<E, std::error_code> || std::same_as<E, std::errc> || std::is_error_code_enum_v<E>;

inline std::error_code to_code(std::error_code error) noexcept { return error; }
inline std::error_code to_code(std::errc error) noexcept { return std::make_error_code(error); }

// An error code or nothing. Unlike std::error_code, it costs no call to construct as nothing.
class MaybeError {
 public:
  MaybeError() = default;
  explicit MaybeError(std::error_code error) noexcept
      : value_{error.value()}, category_{&error.category()} {}

  [[nodiscard]] bool failed() const noexcept { return category_ != nullptr; }
  [[nodiscard]] std::error_code code() const noexcept {
    return failed() ? std::error_code{value_, *category_} : std::error_code{};
  }
  void throw_if_failed() const {
    if (failed()) throw std::system_error{code()};
  }

 private:
  int value_ = 0;
  const std::error_category* category_ = nullptr;
};

template <class F, class... Args>
auto invoke_into_result(F&& f, Args&&... args) {
  using U = std::remove_cvref_t<std::invoke_result_t<F, Args...>>;
  if constexpr (std::is_void_v<U>) {
    std::invoke(std::forward<F>(f), std::forward<Args>(args)...);
    return Result<U>{};
  } else {
    return Result<U>{std::in_place, std::invoke(std::forward<F>(f), std::forward<Args>(args)...)};
  }
}

// The same, except that a Result from `f` is not wrapped in another.
template <class F>
auto invoke_flattened(F&& f) {
  if constexpr (is_result<std::invoke_result_t<F>>) {
    return std::invoke(std::forward<F>(f));
  } else {
    return invoke_into_result(std::forward<F>(f));
  }
}

}  // namespace detail

// NOLINTBEGIN(bugprone-unchecked-optional-access): as in std::expected, the caller checks

/// A `T` or a `std::error_code`, with the member names of `std::expected`.
///
///     hearth::Result<std::size_t> n = stream.read(buffer);
///     if (!n) return n.error();
///     use(*n);
template <class T>
class Result {
 public:
  using value_type = T;                ///< what a success holds
  using error_type = std::error_code;  ///< what a failure holds

  /// Holds a value-initialised `T`.
  Result()
    requires std::default_initializable<T>
      : value_{std::in_place} {}

  /// Holds a value.
  template <class U = T>
    requires(
        !std::same_as<std::remove_cvref_t<U>, Result> &&
        (!detail::is_result<std::remove_cvref_t<U>> || std::same_as<std::remove_cvref_t<U>, T>) &&
        (!detail::ErrorLike<std::remove_cvref_t<U>> || std::same_as<std::remove_cvref_t<U>, T>) &&
        std::convertible_to<U, T>)
  Result(U&& value) : value_{std::in_place, std::forward<U>(value)} {}

  /// Holds a value built from `args`.
  template <class... Args>
  explicit Result(std::in_place_t /*tag*/, Args&&... args)
      : value_{std::in_place, std::forward<Args>(args)...} {}

  /// Holds an error, which must not be zero: a `std::error_code`, an enum that converts to one, or
  /// a `std::errc`.
  template <detail::ErrorLike E>
    requires(!std::same_as<E, T>)
  Result(E error) noexcept : error_{detail::to_code(error)} {}

  /// Holds an error, whatever `T` is.
  template <detail::ErrorLike E>
  Result(Unexpect /*tag*/, E error) noexcept : error_{detail::to_code(error)} {}

  /// Whether there is a value.
  [[nodiscard]] bool has_value() const noexcept { return value_.has_value(); }

  /// As has_value().
  explicit operator bool() const noexcept { return has_value(); }

  /// @{
  /// The value. Throws `std::system_error` if there is none. A temporary's is moved out, so a
  /// range-for over it does not dangle.
  T& value() & { return error_.throw_if_failed(), *value_; }
  const T& value() const& { return error_.throw_if_failed(), *value_; }
  T value() && { return std::move(value()); }
  /// @}

  /// @{
  /// The value, which must be there.
  T& operator*() & noexcept { return *value_; }
  const T& operator*() const& noexcept { return *value_; }
  T operator*() && noexcept(std::is_nothrow_move_constructible_v<T>) { return std::move(*value_); }
  T* operator->() noexcept { return value_.operator->(); }
  const T* operator->() const noexcept { return value_.operator->(); }
  /// @}

  /// The error, or a code that is false if there is a value.
  [[nodiscard]] std::error_code error() const noexcept { return error_.code(); }

  /// @{
  /// The value, or `fallback` if there is none.
  template <class U = T>
  [[nodiscard]] T value_or(U&& fallback) const& {
    return value_.value_or(std::forward<U>(fallback));
  }
  template <class U = T>
  [[nodiscard]] T value_or(U&& fallback) && {
    return std::move(value_).value_or(std::forward<U>(fallback));
  }
  /// @}

  /// @{
  /// `f(value)`, which returns a Result, or this error.
  template <class F>
  auto and_then(F&& f) & {
    return chain(std::forward<F>(f), value_);
  }
  template <class F>
  auto and_then(F&& f) const& {
    return chain(std::forward<F>(f), value_);
  }
  template <class F>
  auto and_then(F&& f) && {
    return chain(std::forward<F>(f), std::move(value_));
  }
  /// @}

  /// @{
  /// A Result of `f(value)`, or this error.
  template <class F>
  auto transform(F&& f) & {
    return and_then([&](T& v) { return detail::invoke_into_result(std::forward<F>(f), v); });
  }
  template <class F>
  auto transform(F&& f) const& {
    return and_then([&](const T& v) { return detail::invoke_into_result(std::forward<F>(f), v); });
  }
  template <class F>
  auto transform(F&& f) && {
    return std::move(*this).and_then(
        [&](T&& v) { return detail::invoke_into_result(std::forward<F>(f), std::move(v)); });
  }
  /// @}

  /// @{
  /// This value, or `f(error)`, which returns a Result.
  template <class F>
  Result or_else(F&& f) const& {
    return has_value() ? *this : Result{std::invoke(std::forward<F>(f), error())};
  }
  template <class F>
  Result or_else(F&& f) && {
    return has_value() ? std::move(*this) : Result{std::invoke(std::forward<F>(f), error())};
  }
  /// @}

  /// Whether there is a value and it equals `other`.
  template <class U>
    requires(!detail::is_result<U> && requires(const T& a, const U& b) { a == b; })
  bool operator==(const U& other) const {
    return has_value() && *value_ == other;
  }

 private:
  template <class F, class Optional>
  auto chain(F&& f, Optional&& value) const {
    using Next = std::invoke_result_t<F, decltype(*std::forward<Optional>(value))>;
    return has_value() ? std::invoke(std::forward<F>(f), *std::forward<Optional>(value))
                       : Next{unexpect, error()};
  }

  std::optional<T> value_;
  detail::MaybeError error_;
};

// NOLINTEND(bugprone-unchecked-optional-access)

/// Success or a `std::error_code`.
template <>
class Result<void> {
 public:
  using value_type = void;             ///< a success holds nothing
  using error_type = std::error_code;  ///< what a failure holds

  /// Success.
  Result() = default;

  /// Holds an error: a `std::error_code`, an enum that converts to one, or a `std::errc`. A zero
  /// one is success, so the code that a `std::filesystem` call filled in can be returned as it is.
  template <detail::ErrorLike E>
  Result(E error) noexcept {
    if (const std::error_code code = detail::to_code(error)) error_ = detail::MaybeError{code};
  }

  /// The same, for code that is generic over `T`.
  template <detail::ErrorLike E>
  Result(Unexpect /*tag*/, E error) noexcept : Result{error} {}

  /// Whether this is a success.
  [[nodiscard]] bool has_value() const noexcept { return !error_.failed(); }

  /// As has_value().
  explicit operator bool() const noexcept { return has_value(); }

  /// Throws `std::system_error` unless this is a success.
  void value() const { error_.throw_if_failed(); }

  /// The error, or a code that is false on success.
  [[nodiscard]] std::error_code error() const noexcept { return error_.code(); }

  /// `f()`, which returns a Result, or this error.
  template <class F>
  auto and_then(F&& f) const {
    using Next = std::invoke_result_t<F>;
    return has_value() ? std::invoke(std::forward<F>(f)) : Next{unexpect, error()};
  }

  /// A Result of `f()`, or this error.
  template <class F>
  auto transform(F&& f) const {
    return and_then([&] { return detail::invoke_into_result(std::forward<F>(f)); });
  }

  /// Success, or `f(error)`, which returns a Result.
  template <class F>
  Result or_else(F&& f) const {
    return has_value() ? *this : Result{std::invoke(std::forward<F>(f), error())};
  }

 private:
  detail::MaybeError error_;
};

}  // namespace hearth
