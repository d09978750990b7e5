// A Channel as an input range.
#pragma once

#include <cstddef>
#include <hearth/result.hpp>
#include <iterator>
#include <optional>

namespace hearth {

template <class T>
class Channel;

namespace detail {

template <class T>
class ChannelIterator {
 public:
  using value_type = T;
  using difference_type = std::ptrdiff_t;

  ChannelIterator() = default;
  explicit ChannelIterator(Channel<T>& channel) noexcept : channel_{&channel} {}

  T& operator*() const { return current().value(); }
  bool operator==(std::default_sentinel_t /*end*/) const { return !current(); }

  ChannelIterator& operator++() {
    static_cast<void>(current());
    received_.reset();
    return *this;
  }

  void operator++(int) { ++*this; }

 private:
  // It builds the Result in place, since a further move could throw and lose the value.
  struct Received {
    explicit Received(Channel<T>& channel) : result(channel.recv()) {}

    Result<T> result;
  };

  Result<T>& current() const {
    return (received_ ? *received_ : received_.emplace(*channel_)).result;
  }

  Channel<T>* channel_ = nullptr;
  mutable std::optional<Received> received_;
};

}  // namespace detail
}  // namespace hearth
