// A channel's buffer. It grows as it fills, so a large capacity costs nothing until it is used.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

namespace hearth::detail {

template <class T>
class RingBuffer {
 public:
  RingBuffer() = default;
  RingBuffer(const RingBuffer&) = delete;
  RingBuffer& operator=(const RingBuffer&) = delete;
  ~RingBuffer() {
    while (!empty()) pop();
    if (slots_ != nullptr) std::allocator<T>{}.deallocate(slots_, capacity_);
  }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  T& front() noexcept { return *at(0); }

  void push(T&& value) {
    if (size_ == capacity_) [[unlikely]] {
      grow();
    }
    std::construct_at(at(size_), std::move(value));
    ++size_;
  }

  void pop() noexcept {
    std::destroy_at(at(0));
    ++head_;
    --size_;
  }

 private:
  T* at(std::size_t offset) noexcept { return slots_ + ((head_ + offset) & (capacity_ - 1)); }

  void grow() {
    RingBuffer larger;
    larger.capacity_ = std::max<std::size_t>(2 * capacity_, 1);
    larger.slots_ = std::allocator<T>{}.allocate(larger.capacity_);
    for (; larger.size_ < size_; ++larger.size_) {
      std::construct_at(larger.at(larger.size_), std::move_if_noexcept(*at(larger.size_)));
    }
    std::swap(slots_, larger.slots_);
    std::swap(capacity_, larger.capacity_);
    std::swap(head_, larger.head_);
  }

  T* slots_ = nullptr;
  std::size_t capacity_ = 0;  // zero or a power of two
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace hearth::detail
