/// @file
/// A queue between fibers.
#pragma once

#include <concepts>
#include <cstddef>
#include <hearth/detail/ring_buffer.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>
#include <mutex>
#include <optional>
#include <utility>

namespace hearth {

/// A bounded first-in, first-out queue for any number of senders and receivers, which may be fibers
/// of any runtime or plain threads. Blocked callers are served in order of arrival. A call that
/// fails has transferred nothing, whatever it raced with. `T`'s move constructor must not block.
///
///     hearth::Channel<Request> requests{64};
///     while (hearth::Result<Request> request = requests.recv()) serve(*request);
template <class T>
class Channel {
 public:
  /// Buffers up to `capacity` values. With 0, each send waits for its receiver.
  explicit Channel(std::size_t capacity) noexcept : capacity_{capacity} {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() = default;

  /// Waits for room and sends `value`, which is moved from only on success. Fails with
  /// `std::errc::broken_pipe` once closed, or with `timed_out` or `operation_canceled`.
  Result<void> send(T&& value) {
    detail::GiveWayAfter fairness;
    if (const std::errc error = detail::interruption(); error != detail::no_error) return error;
    for (;;) {
      detail::Wakeup wakeup;
      std::unique_lock lock{lock_};
      if (closed_) return std::errc::broken_pipe;
      if (detail::Waiter* waiter = receivers_.notify_one(wakeup)) {
        static_cast<Receiver*>(waiter)->value.emplace(std::move(value));
        return {};
      }
      if (buffer_.size() < capacity_) {
        buffer_.push(std::move(value));
        return {};
      }
      Sender self{value};
      fairness.call_blocked();
      senders_.push_back(self);
      const std::errc error = senders_.wait(self, lock, detail::Interrupt::cancel_or_deadline);
      if (self.value == nullptr) return {};
      if (error != detail::no_error) return error;
      if (self.closed) return std::errc::broken_pipe;
    }
  }

  /// Sends a copy of `value`.
  Result<void> send(const T& value)
    requires std::copy_constructible<T>
  {
    return send(T(value));
  }

  /// Waits for a value. After close(), returns what is buffered and then fails with
  /// `std::errc::broken_pipe`. Also fails with `timed_out` or `operation_canceled`.
  Result<T> recv() {
    detail::GiveWayAfter fairness;
    if (const std::errc error = detail::interruption(); error != detail::no_error) {
      return {unexpect, error};
    }
    for (;;) {
      detail::Wakeup wakeup;
      std::unique_lock lock{lock_};
      if (!buffer_.empty()) return take_buffered(wakeup);
      if (detail::Waiter* waiter = senders_.notify_one(wakeup)) {
        return take_from(*static_cast<Sender*>(waiter));
      }
      if (closed_) return {unexpect, std::errc::broken_pipe};
      Receiver self;
      fairness.call_blocked();
      receivers_.push_back(self);
      const std::errc error = receivers_.wait(self, lock, detail::Interrupt::cancel_or_deadline);
      if (self.value) return Result<T>{std::in_place, std::move(*self.value)};
      if (error != detail::no_error) return {unexpect, error};
      if (self.closed) return {unexpect, std::errc::broken_pipe};
    }
  }

  /// Fails blocked and later sends, and lets receivers drain the buffer. May be called again.
  void close() noexcept {
    detail::Wakeups wakeups;
    const std::lock_guard lock{lock_};
    closed_ = true;
    for (detail::WaitQueue* queue : {&senders_, &receivers_}) {
      queue->notify_all(wakeups, [](detail::Waiter& w) { static_cast<Party&>(w).closed = true; });
    }
  }

 private:
  // A party that is woken with neither a transfer nor `closed` met a move that threw, and retries.
  struct Party : detail::Waiter {
    bool closed = false;
  };
  struct Sender : Party {
    explicit Sender(T& offered) noexcept : value{std::addressof(offered)} {}
    T* value;  // null once taken
  };
  struct Receiver : Party {
    std::optional<T> value;
  };

  static Result<T> take_from(Sender& sender) {
    Result<T> result{std::in_place, std::move(*sender.value)};
    sender.value = nullptr;
    return result;
  }

  Result<T> take_buffered(detail::Wakeup& wakeup) {
    Result<T> result{std::in_place, std::move(buffer_.front())};
    buffer_.pop();
    if (detail::Waiter* waiter = senders_.notify_one(wakeup)) {
      auto& sender = *static_cast<Sender*>(waiter);
      try {
        buffer_.push(std::move(*sender.value));
        sender.value = nullptr;
      } catch (...) {  // NOLINT(bugprone-empty-catch): the sender retries, and meets it itself
      }
    }
    return result;
  }

  detail::SpinLock lock_;
  bool closed_ = false;
  std::size_t capacity_;
  detail::WaitQueue senders_;
  detail::WaitQueue receivers_;
  detail::RingBuffer<T> buffer_;
};

}  // namespace hearth
