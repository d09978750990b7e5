// A channel's buffer. It grows as it fills and shrinks as it drains, so a large capacity costs
// nothing while it is not used.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <memory>
#include <type_traits>
#include <utility>

namespace hearth::detail {

template <class T>
class RingBuffer {
 public:
  RingBuffer() = default;
  RingBuffer(const RingBuffer&) = delete;
  RingBuffer& operator=(const RingBuffer&) = delete;
  ~RingBuffer() {
    while (!empty()) drop_front();
    if (slots_ != nullptr) std::allocator<T>{}.deallocate(slots_, capacity_);
  }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  T& front() noexcept { return *at(0); }

  void push(T&& value) {
    static_assert(std::is_nothrow_move_constructible_v<T>);
    if (size_ == capacity_) [[unlikely]] {
      resize(std::max<std::size_t>(2 * capacity_, 1));
    }
    std::construct_at(at(size_), std::move(value));
    ++size_;
  }

  void pop() noexcept {
    drop_front();
    if (capacity_ > always_kept && size_ <= capacity_ / 8) [[unlikely]] {
      shrink();
    }
  }

 private:
  // So that a channel which fills and drains all day allocates nothing.
  static constexpr std::size_t always_kept =
      std::bit_floor(std::max<std::size_t>((std::size_t{64} << 10U) / sizeof(T), 2));

  T* at(std::size_t offset) noexcept { return slots_ + ((head_ + offset) & (capacity_ - 1)); }

  void drop_front() noexcept {
    std::destroy_at(at(0));
    ++head_;
    --size_;
  }

  void shrink() noexcept try {
    resize(std::max(always_kept, std::bit_ceil(2 * size_)));
  } catch (...) {  // NOLINT(bugprone-empty-catch): the next pop tries again
  }

  void resize(std::size_t capacity) {
    const CallsInPlace in_place;  // the channel's lock is held
    RingBuffer other;
    other.slots_ = std::allocator<T>{}.allocate(capacity);
    other.capacity_ = capacity;
    for (; other.size_ < size_; ++other.size_) {
      std::construct_at(other.at(other.size_), std::move(*at(other.size_)));
    }
    std::swap(slots_, other.slots_);
    std::swap(capacity_, other.capacity_);
    std::swap(head_, other.head_);
  }

  T* slots_ = nullptr;
  std::size_t capacity_ = 0;  // zero or a power of two
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace hearth::detail
