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
  Result<T>& current() const {
    return received_ ? *received_ : received_.emplace(channel_->recv());
  }

  Channel<T>* channel_ = nullptr;
  mutable std::optional<Result<T>> received_;
};

}  // namespace detail
}  // namespace hearth
