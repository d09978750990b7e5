// Anonymous memory, and guard regions within it.
#pragma once

#include <cstddef>
#include <span>

namespace hearth::detail::os {

// qemu-user reports success for any advice to madvise(), even one that it does not know.
bool advice_is_heeded() noexcept;

// Zeroed pages that take memory when first touched, on the NUMA node of the thread that does so.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes);  // throws std::system_error
  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&&) = delete;
  ~Mapping();

  [[nodiscard]] std::byte* data() const noexcept { return bytes_.data(); }

 private:
  std::span<std::byte> bytes_;
};

// Makes any access to these pages fault. Throws std::system_error, naming the limit that was hit.
void install_guard(std::span<std::byte> pages);

// Returns the memory of the whole pages in `range` to the system. They stay mapped, and guards
// among them stay. The kernel leaves locked pages as they are.
void release_pages(std::span<std::byte> range) noexcept;

// How many of them have memory, of the highest few thousand. The range begins at a page.
std::size_t resident_pages(std::span<std::byte> range) noexcept;

}  // namespace hearth::detail::os
