// A channel's state and its transfers, which Channel and select() both drive.
//
// A value whose move may throw is moved only twice: into a parcel, which is a node of a list, and
// from there into the Result that its receiver returns. In between the parcel is spliced, which
// cannot fail. If the first move throws, the sender still has the value. If the second does, the
// parcel goes back to the channel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hearth/detail/ring_buffer.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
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

  // One that is trying again has had its wait, and goes first.
  void wait_in(WaitQueue& queue) noexcept {
    const bool has_waited = notified;
    arm();
    has_waited ? queue.push_front(*this) : queue.push_back(*this);
  }

  bool transferred = false;
  bool closed = false;
};

template <class T>
class ChannelCore {
  // A function, so that a channel can be declared while T is incomplete.
  static constexpr bool uses_parcels() noexcept { return !std::is_nothrow_move_constructible_v<T>; }

  // It outlasts the channel, which may be destroyed as soon as a receiver has been given its
  // parcel.
  struct ReturnAddress {
    SpinLock lock;  // taken before the channel's
    ChannelCore* core = nullptr;
  };

  struct Parcel {
    Parcel(T& from, std::uint64_t place, std::shared_ptr<ReturnAddress> address)
        : value(std::move_if_noexcept(from)), number{place}, origin{std::move(address)} {}

    T value;
    std::uint64_t number;  // so that several which come back keep their order
    std::shared_ptr<ReturnAddress> origin;
  };

  using Parcels = std::list<Parcel>;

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

    // Call it without the lock.
    Outcome outcome() {
      if (!transferred) return {unexpect, std::errc::broken_pipe};
      if constexpr (uses_parcels()) {
        try {
          return Outcome{std::in_place, std::move_if_noexcept(held.front().value)};
        } catch (...) {
          send_back(held);
          throw;
        }
      } else {
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `transferred` says so
        return Outcome{std::in_place, std::move(*held)};
      }
    }

    std::conditional_t<uses_parcels(), Parcels, std::optional<T>> held;
  };

  explicit ChannelCore(std::size_t capacity) noexcept : capacity_{capacity} {}
  ChannelCore(const ChannelCore&) = delete;
  ChannelCore& operator=(const ChannelCore&) = delete;
  ~ChannelCore() {
    if (address_) {
      const std::lock_guard guard{address_->lock};
      address_->core = nullptr;
    }
    senders_.abandon(lock);
    receivers_.abandon(lock);
  }

  // Under the lock: ends the call if that needs no wait. It claims nobody if it returns false.
  bool complete(Sender& self, Wakeup& wakeup) {
    [[maybe_unused]] const auto guard = guard_moves();
    if (closed_) return self.closed = true;
    if (Waiter* receiver = receivers_.notify_one(wakeup)) {
      hand_over(*self.value, *static_cast<Receiver*>(receiver));
    } else if (buffered() < capacity_) {
      try {
        store(*self.value);
      } catch (...) {
        senders_.notify_one(
            wakeup);  // the room may have been meant for this one, and is still free
        throw;
      }
    } else {
      return false;
    }
    return self.transferred = true;
  }

  bool complete(Receiver& self, Wakeup& wakeup) {
    [[maybe_unused]] const auto guard = guard_moves();
    if (buffered() != 0) {
      fetch(self);
      if (!senders_.empty() && buffered() < capacity_) refill(wakeup);
    } else if (auto* sender = static_cast<Sender*>(senders_.notify_one(wakeup))) {
      hand_over(*sender->value, self);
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
  // The value's own constructors and destructor run under the lock, and may allocate.
  static auto guard_moves() noexcept {
    constexpr bool is_plain = std::is_trivially_copyable_v<T> && !uses_parcels();
    return std::conditional_t<is_plain, std::nullptr_t, CallsInPlace>{};
  }

  [[nodiscard]] std::size_t buffered() const noexcept {
    return uses_parcels() ? parcels_.size() : ring_.size();
  }

  void wrap(T& value, Parcels& into) {
    if (!address_) {
      address_ = std::make_shared<ReturnAddress>();
      address_->core = this;
    }
    into.emplace_back(value, ++wrapped_, address_);
  }

  void hand_over(T& value, Receiver& to) {
    if constexpr (uses_parcels()) {
      wrap(value, to.held);
    } else {
      to.held.emplace(std::move(value));
    }
    to.transferred = true;
  }

  void store(T& value) {
    if constexpr (uses_parcels()) {
      wrap(value, parcels_);
    } else {
      ring_.push(std::move(value));
    }
  }

  void fetch(Receiver& to) noexcept {
    if constexpr (uses_parcels()) {
      to.held.splice(to.held.end(), parcels_, parcels_.begin());
    } else {
      to.held.emplace(std::move(ring_.front()));
      ring_.pop();
    }
    to.transferred = true;
  }

  // The buffer takes it even if it is full.
  static void send_back(Parcels& one) noexcept {
    const std::shared_ptr<ReturnAddress> address = one.front().origin;
    Wakeup wakeup;
    const std::lock_guard alive{address->lock};
    ChannelCore* core = address->core;
    if (core == nullptr) return;
    const std::lock_guard guard{core->lock};
    core->parcels_.merge(one, [](const Parcel& a, const Parcel& b) { return a.number < b.number; });
    if (Waiter* next = core->receivers_.notify_one(wakeup))
      core->fetch(*static_cast<Receiver*>(next));
  }

  void refill(Wakeup& wakeup) noexcept {
    auto* sender = static_cast<Sender*>(senders_.notify_one(wakeup));
    if (sender == nullptr) return;
    try {
      store(*sender->value);
      sender->transferred = true;
    } catch (...) {  // NOLINT(bugprone-empty-catch): the sender tries again, and meets it itself
    }
  }

  bool closed_ = false;
  std::size_t capacity_;
  WaitQueue senders_;
  WaitQueue receivers_;
  RingBuffer<T> ring_;

  // These take the ring's place if uses_parcels().
  Parcels parcels_;
  std::uint64_t wrapped_ = 0;
  std::shared_ptr<ReturnAddress> address_;
};

}  // namespace hearth::detail
