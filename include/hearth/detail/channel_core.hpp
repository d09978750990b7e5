// A channel's state and its transfers, which Channel and select() both drive.
#pragma once

#include <cstddef>
#include <hearth/detail/ring_buffer.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace hearth::detail {

struct ChannelAccess {
  template <class Channel>
  static auto& core(Channel& channel) noexcept {
    return channel.core_;
  }
};

// One that is woken though its call is not over met a move that threw, and must try again.
struct ChannelParty : Waiter {
  ChannelParty() noexcept : Waiter{Unarmed{}} {}

  [[nodiscard]] bool is_over() const noexcept { return transferred || closed; }

  bool transferred = false;
  bool closed = false;
};

template <class T>
class ChannelCore {
 public:
  struct Sender : ChannelParty {
    using Outcome = Result<void>;
    static constexpr Awaiting awaiting = Awaiting::send;

    explicit Sender(T& offered) noexcept : value{std::addressof(offered)} {}

    [[nodiscard]] Outcome outcome() const noexcept {
      return transferred ? Outcome{} : Outcome{std::errc::broken_pipe};
    }

    T* value;
  };

  struct Receiver : ChannelParty {
    using Outcome = Result<T>;
    static constexpr Awaiting awaiting = Awaiting::recv;

    void take(T& from) {
      value.emplace(std::move(from));
      transferred = true;
    }

    Outcome outcome() {
      if (value) return Outcome{std::in_place, std::move(*value)};
      return {unexpect, std::errc::broken_pipe};
    }

    std::optional<T> value;
  };

  explicit ChannelCore(std::size_t capacity) noexcept : capacity_{capacity} {}
  ChannelCore(const ChannelCore&) = delete;
  ChannelCore& operator=(const ChannelCore&) = delete;
  ~ChannelCore() {
    senders_.abandon(lock);
    receivers_.abandon(lock);
  }

  // Under the lock: ends the call if that needs no wait. It claims nobody if it returns false.
  bool complete(Sender& self, Wakeup& wakeup) {
    if (closed_) return self.closed = true;
    if (Waiter* receiver = receivers_.notify_one(wakeup)) {
      static_cast<Receiver*>(receiver)->take(*self.value);
    } else if (buffer_.size() < capacity_) {
      buffer_.push(std::move(*self.value));
    } else {
      return false;
    }
    return self.transferred = true;
  }

  bool complete(Receiver& self, Wakeup& wakeup) {
    if (!buffer_.empty()) {
      self.take(buffer_.front());
      buffer_.pop();
      if (!senders_.empty()) refill(wakeup);
    } else if (auto* sender = static_cast<Sender*>(senders_.notify_one(wakeup))) {
      self.take(*sender->value);
      sender->transferred = true;
    } else {
      self.closed = closed_;
    }
    return self.is_over();
  }

  WaitQueue& queue_for(const Sender& /*party*/) noexcept { return senders_; }
  WaitQueue& queue_for(const Receiver& /*party*/) noexcept { return receivers_; }

  void close() noexcept {
    Wakeups wakeups;
    const std::lock_guard guard{lock};
    closed_ = true;
    const auto tell = [](Waiter& party) { static_cast<ChannelParty&>(party).closed = true; };
    senders_.notify_all(wakeups, tell);
    receivers_.notify_all(wakeups, tell);
  }

  SpinLock lock;

 private:
  void refill(Wakeup& wakeup) noexcept {
    auto* sender = static_cast<Sender*>(senders_.notify_one(wakeup));
    if (sender == nullptr) return;
    try {
      buffer_.push(std::move(*sender->value));
      sender->transferred = true;
    } catch (...) {  // NOLINT(bugprone-empty-catch): the sender tries again, and meets it itself
    }
  }

  bool closed_ = false;
  std::size_t capacity_;
  WaitQueue senders_;
  WaitQueue receivers_;
  RingBuffer<T> buffer_;
};

}  // namespace hearth::detail
