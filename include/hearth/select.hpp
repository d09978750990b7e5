/// @file
/// Waiting on several channels at once.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <hearth/channel.hpp>
#include <span>
#include <type_traits>
#include <utility>

namespace hearth {
namespace detail {

// One send or receive that a select offers, with its types erased.
class Choice {
 public:
  Choice(const Choice&) = delete;
  Choice& operator=(const Choice&) = delete;

  virtual ChannelParty& party() noexcept = 0;
  virtual bool complete(Wakeup& wakeup) = 0;
  virtual void handle() = 0;

  SpinLock* lock;  // these two are the channel's, which may be gone once the wait has ended
  WaitQueue* queue;
  std::size_t position = 0;  // in the call

 protected:
  Choice(SpinLock& guard, WaitQueue& line) noexcept : lock{&guard}, queue{&line} {}
  ~Choice() = default;
};

template <class T, class Party, class Handler>
class ChoiceOf final : public Choice {  // NOLINT(cppcoreguidelines-virtual-class-destructor)
 public:
  ChoiceOf(Channel<T>& channel, Party party, Handler handler)
      : Choice{ChannelAccess::core(channel).lock, ChannelAccess::core(channel).queue_for(party)},
        core_{ChannelAccess::core(channel)},
        party_{std::move(party)},
        handler_{std::move(handler)} {}

  ChannelParty& party() noexcept override { return party_; }
  bool complete(Wakeup& wakeup) override { return core_.complete(party_, wakeup); }
  // std::invoke() would move the outcome again, which could throw and lose the value.
  void handle() override { static_cast<void>(handler_(party_.outcome())); }

 private:
  ChannelCore<T>& core_;
  Party party_;
  Handler handler_;
};

// It reorders `choices`. `locks` is room for one lock for each.
Result<std::size_t> choose(std::span<Choice*> choices, std::span<SpinLock*> locks, bool may_wait);

template <class... Choices>
Result<std::size_t> choose_among(bool may_wait, Choices&... choices) {
  std::array<Choice*, sizeof...(Choices)> all{&choices...};
  std::array<SpinLock*, sizeof...(Choices)> locks{};
  return choose(all, locks, may_wait);
}

}  // namespace detail

/// A receive for select(). If it is chosen, `handler` gets what Channel::recv() would have
/// returned.
template <class T, std::invocable<Result<T>> Handler>
[[nodiscard]] auto on_recv(Channel<T>& channel, Handler handler) {
  using Party = detail::ChannelCore<T>::Receiver;
  return detail::ChoiceOf<T, Party, Handler>{channel, Party{}, std::move(handler)};
}

/// A send for select(). `value` is moved from only if this is chosen and succeeds. If it is chosen,
/// `handler` gets what Channel::send() would have returned.
template <class T, std::invocable<Result<void>> Handler>
[[nodiscard]] auto on_send(Channel<T>& channel, std::type_identity_t<T>&& value, Handler handler) {
  using Party = detail::ChannelCore<T>::Sender;
  return detail::ChoiceOf<T, Party, Handler>{channel, Party{value}, std::move(handler)};
}

/// Waits until one of the operations can proceed, performs that one alone, calls its handler, and
/// returns its position. One on a closed channel can proceed, to an error. Among several that can,
/// it picks at random, so none starves. Fails with `std::errc::timed_out` or `operation_canceled`,
/// having performed none. The operations cannot be stored, and are written in the call.
///
///     hearth::select(hearth::on_recv(jobs, [&](hearth::Result<Job> job) { ... }),
///                    hearth::on_send(results, std::move(last), [&](hearth::Result<void> sent) {
///                    ... }));
template <std::derived_from<detail::Choice>... Choices>
  requires(sizeof...(Choices) > 0)
Result<std::size_t> select(Choices... choices) {
  return detail::choose_among(true, choices...);
}

/// As select(), but fails with `std::errc::operation_would_block` instead of waiting.
template <std::derived_from<detail::Choice>... Choices>
  requires(sizeof...(Choices) > 0)
Result<std::size_t> try_select(Choices... choices) {
  return detail::choose_among(false, choices...);
}

}  // namespace hearth
