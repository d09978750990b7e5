// Interrupts an operation before Boost 1.77, by cancelling its I/O object.
//
// Those versions have no cancellation slots, and do not tell a completion token which object an
// operation is on. It is found in what they do pass: the initiation, and its first argument. That
// relies on private layouts, which is sound only for Boost's own types, in versions that are
// frozen.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <hearth/adapters/detail/asio_operation.hpp>
#include <hearth/deadline.hpp>
#include <hearth/detail/lasting.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/result.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <type_traits>
#include <utility>

namespace hearth::detail {

// --- Finding the object ---

template <class T>
constexpr bool has_layer_to_cancel() noexcept {
  if constexpr (requires(T& object) { object.cancel(); }) {
    return true;
  } else if constexpr (requires(T& object) { object.next_layer(); }) {
    return has_layer_to_cancel<
        std::remove_reference_t<decltype(std::declval<T&>().next_layer())>>();
  } else {
    return false;
  }
}

// Empty if none was found.
struct AsioIoObject {
  template <class T>
  static AsioIoObject under(T& layer) {
    if constexpr (!has_layer_to_cancel<T>()) {
      return {};
    } else if constexpr (requires { layer.cancel(); }) {
      return {std::addressof(layer), &cancel_asio_object<T>};
    } else {
      return under(layer.next_layer());
    }
  }

  void* address = nullptr;
  void (*cancel)(void*) = nullptr;
};

// Most of the types in question are private, so they can be known only by name.
template <class T>
constexpr bool is_named(std::string_view start) {
  constexpr std::string_view label = "T = ";
  const std::string_view signature = __PRETTY_FUNCTION__;
  return signature.substr(signature.find(label) + label.size()).starts_with(start);
}

// Each of Asio's initiations holds only the pointer or the reference that its constructor takes.
// Given to that constructor, a probe learns the object's type.
struct AsioPointerProbe {
  template <class T>
    requires(has_layer_to_cancel<T>())
  operator T*() const {  // NOLINT(*-explicit-*)
    *found = AsioIoObject::under(*static_cast<T*>(held));
    return static_cast<T*>(held);
  }

  void* held;
  AsioIoObject* found;
};

struct AsioReferenceProbe {
  template <class T>
    requires(has_layer_to_cancel<T>())
  operator T&() const {  // NOLINT(*-explicit-*)
    return *pointer.operator T*();
  }

  AsioPointerProbe pointer;
};

template <class Initiation>
AsioIoObject io_object_held_by(const Initiation& initiation) {
  AsioIoObject found;
  if constexpr (sizeof(Initiation) == sizeof(void*) && std::is_trivially_copyable_v<Initiation> &&
                !std::is_aggregate_v<Initiation>) {
    [[maybe_unused]] const AsioPointerProbe probe{std::bit_cast<void*>(initiation), &found};
    if constexpr (std::is_constructible_v<Initiation, AsioPointerProbe>) {
      static_cast<void>(Initiation(probe));
    } else if constexpr (std::is_constructible_v<Initiation, AsioReferenceProbe>) {
      static_cast<void>(Initiation(AsioReferenceProbe{probe}));
    }
  }
  return found;
}

// Beast's reads into a parser hold their stream after the state of a coroutine, which is an int.
template <template <class, class, bool, class...> class Read, class Stream, class Buffer,
          bool IsRequest, class... More>
AsioIoObject io_object_read_by(const Read<Stream, Buffer, IsRequest, More...>& read) {
  return AsioIoObject::under(
      *std::bit_cast<std::array<Stream*, sizeof read / sizeof(void*)>>(read)[1]);
}

// Beast's other operations pass a pointer to their stream, or to a WebSocket's state.
template <class Argument, class... Others>
AsioIoObject io_object_passed_as(const Argument& first, const Others&... /*others*/) {
  if constexpr (requires { first->stream(); }) {
    return AsioIoObject::under(first->stream());
  } else if constexpr (std::is_pointer_v<Argument>) {
    return AsioIoObject::under(*first);
  } else {
    return {};
  }
}

template <class Initiation, class... Arguments>
AsioIoObject find_io_object(const Initiation& initiation, const Arguments&... arguments) {
  if constexpr (!is_named<Initiation>("boost::")) {
    return {};
  } else if constexpr (requires { initiation.initiation_; }) {  // redirect_error's wrapper
    return detail::find_io_object(initiation.initiation_, arguments...);
  } else if constexpr (is_named<Initiation>("boost::beast::") && sizeof...(Arguments) > 0) {
    return detail::io_object_passed_as(arguments...);
  } else if constexpr ((is_named<Arguments>("boost::beast::http::detail::read_") || ...)) {
    return detail::io_object_read_by(arguments...);
  } else {
    return detail::io_object_held_by(initiation);
  }
}

// --- The object's other calls ---

// A use_fiber call, while it lasts. An object's cancel() aborts all of its operations. The others
// cannot be started again, since they may be partly done, and the program may also have cancelled
// them meanwhile. Their callers get an error that none would take for its own cancellation.
class AsioObjectCall {
 public:
  explicit AsioObjectCall(AsioIoObject object) : object_{object} {
    const CallsInPlace in_place;
    const std::lock_guard lock{calls().lock};
    entry_ = calls().is_aborted.emplace(object.address, false);
  }
  AsioObjectCall(const AsioObjectCall&) = delete;
  AsioObjectCall& operator=(const AsioObjectCall&) = delete;
  ~AsioObjectCall() {
    const CallsInPlace in_place;
    const std::lock_guard lock{calls().lock};
    calls().is_aborted.erase(entry_);
  }

  // Empty if the object is unknown.
  [[nodiscard]] std::function<void()> canceller() const {
    if (object_.cancel == nullptr) return {};
    return [object = object_] {
      note_abort(object.address);
      object.cancel(object.address);
    };
  }

  template <class T>
  [[nodiscard]] Result<T> explain(Result<T> outcome) const {
    if (outcome.error() != std::errc::operation_canceled || interruption() != no_error) {
      return outcome;
    }
    const std::lock_guard lock{calls().lock};
    if (!entry_->second) return outcome;
    return {unexpect, std::errc::interrupted};
  }

 private:
  using ByObject = std::multimap<const void*, bool>;

  struct Calls {
    mutable SpinLock lock;
    mutable ByObject is_aborted;
  };

  static const Calls& calls() noexcept { return lasting<Calls>(); }

  static void note_abort(const void* object) noexcept {
    const std::lock_guard lock{calls().lock};
    const auto [first, last] = calls().is_aborted.equal_range(object);
    for (auto call = first; call != last; ++call) call->second = true;
  }

  AsioIoObject object_;
  ByObject::iterator entry_;
};

}  // namespace hearth::detail
