/// @file
/// A queue between fibers.
#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <hearth/detail/channel_core.hpp>
#include <hearth/detail/channel_iterator.hpp>
#include <hearth/options.hpp>
#include <hearth/result.hpp>
#include <mutex>
#include <utility>

namespace hearth {

/// A first-in, first-out queue for any number of senders and receivers, which may be fibers of any
/// runtime or plain threads. Blocked callers are served in order of arrival. A call that fails has
/// transferred nothing, whatever it raced with. `T` may be move-only, and its move must not block.
///
/// A send that throws has sent nothing, and a receive that throws leaves its value first in line. A
/// `T` whose move may throw costs an allocation for each value, and is copied if it can be, as in
/// a `std::vector`, since a move that fails half way may have emptied its source.
///
///     hearth::Channel<Request> requests{64};
///     for (Request& request : requests) serve(request);
template <class T>
class Channel {
 public:
  /// Buffers up to `capacity` values, which may be hearth::unbounded. With 0, each send waits for
  /// its receiver.
  explicit Channel(std::size_t capacity) noexcept : core_{capacity} {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() = default;

  /// Waits for room and sends `value`, which is moved from only on success. Fails with
  /// `std::errc::broken_pipe` once closed, or with `timed_out` or `operation_canceled`.
  Result<void> send(T&& value) { return transfer(Sender{value}, detail::never); }

  /// Sends a copy of `value`.
  Result<void> send(const T& value)
    requires std::copy_constructible<T>
  {
    return send(T(value));
  }

  /// As send(), but fails with `std::errc::timed_out` if there is no room within `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<void> send_for(T&& value, std::chrono::duration<Rep, Period> span) {
    return transfer(Sender{value}, detail::from_now(span));
  }

  /// Sends a copy of `value` within `span`.
  template <class Rep, class Period>
    requires std::copy_constructible<T>
  [[nodiscard]] Result<void> send_for(const T& value, std::chrono::duration<Rep, Period> span) {
    return send_for(T(value), span);
  }

  /// As send(), but fails with `std::errc::operation_would_block` instead of waiting. Like every
  /// `try_` call, it works in a fiber that is cancelled or past its deadline, and may give way to
  /// other fibers as this_fiber::maybe_yield() does.
  [[nodiscard]] Result<void> try_send(T&& value) { return attempt(Sender{value}); }

  /// Tries to send a copy of `value`.
  [[nodiscard]] Result<void> try_send(const T& value)
    requires std::copy_constructible<T>
  {
    return try_send(T(value));
  }

  /// Waits for a value. After close(), returns what is buffered and then fails with
  /// `std::errc::broken_pipe`. Also fails with `timed_out` or `operation_canceled`.
  Result<T> recv() { return transfer(Receiver{}, detail::never); }

  /// As recv(), but fails with `std::errc::timed_out` if nothing comes within `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<T> recv_for(std::chrono::duration<Rep, Period> span) {
    return transfer(Receiver{}, detail::from_now(span));
  }

  /// As recv(), but fails with `std::errc::operation_would_block` instead of waiting.
  [[nodiscard]] Result<T> try_recv() { return attempt(Receiver{}); }

  /// Fails blocked and later sends, and lets receivers drain the buffer. May be called again.
  void close() noexcept { core_.close(); }

  /// Receives values, which may be moved from, until a recv() fails: for a close, a deadline or a
  /// cancellation. Each is received only when it is first needed, so a loop that stops early takes
  /// none that it did not see.
  [[nodiscard]] detail::ChannelIterator<T> begin() noexcept {
    return detail::ChannelIterator<T>{*this};
  }

  /// Where that ends.
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 private:
  friend struct detail::ChannelAccess;
  using Sender = detail::ChannelCore<T>::Sender;
  using Receiver = detail::ChannelCore<T>::Receiver;

  template <class Party>
  Party::Outcome attempt(Party&& self) {
    const detail::GiveWayAfter fairness;
    {
      detail::Wakeup wakeup;
      const std::lock_guard lock{core_.lock};
      if (!core_.complete(self, wakeup)) return {unexpect, std::errc::operation_would_block};
    }
    return self.outcome();
  }

  template <class Party>
  Party::Outcome transfer(Party&& self, detail::Instant until) {
    detail::GiveWayAfter fairness;
    std::errc error = detail::interruption();
    while (error == detail::no_error && !self.is_over()) {
      detail::Wakeup wakeup;
      std::unique_lock lock{core_.lock};
      if (core_.complete(self, wakeup)) break;
      fairness.call_blocked();
      self.wait_in(core_.queue_for(self));
      error = core_.queue_for(self).wait(Party::awaiting, self, lock,
                                         detail::Interrupt::cancel_or_deadline, until);
    }
    if (error != detail::no_error) return {unexpect, error};
    return self.outcome();
  }

  detail::ChannelCore<T> core_;
};

}  // namespace hearth
