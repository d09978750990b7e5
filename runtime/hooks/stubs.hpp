// What patch.cpp and each architecture's stubs.cpp ask of each other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "hooks/objects.hpp"
#include "hooks/patch.hpp"

namespace hearth::detail {

// The functions of one executable segment. Only the unwind tables tell them from data.
class Text {
 public:
  Text(const LoadedObject& object, AddressRange segment);

  const LoadedObject& object() const noexcept { return *object_; }
  // From the start of the first function to the end of the last.
  AddressRange range() const noexcept { return range_; }
  std::optional<AddressRange> function_at(std::uintptr_t address) const noexcept;

 private:
  struct Row {  // of .eh_frame_hdr, from whose start both members count
    std::int32_t function;
    std::int32_t description;
  };

  std::span<const Row> rows_before(std::uintptr_t address) const noexcept;
  AddressRange function_of(const Row& row) const noexcept;

  const LoadedObject* object_;
  std::uintptr_t header_;
  std::span<const Row> rows_;
  AddressRange range_;
};

// The instructions that give way to the jump to a stub. They include the system call, or end at it.
struct Window {
  AddressRange displaced;
  std::uintptr_t call;
  bool is_wide = false;
};

struct Survey {
  std::vector<Window> windows;
  std::vector<std::uintptr_t> awkward;  // what may be system calls, but cannot be redirected
};

// Stubs have one size, so that origin_of() finds them by a division.
struct alignas(64) Stub {
  // From `offset` in the code until the next landmark, the stub stands for the address that lies
  // `distance` bytes after the system call.
  struct Landmark {
    std::uint8_t offset;
    std::int8_t distance;
    std::uint8_t pushed;
  };

  std::array<std::uint8_t, 64> code;
  Site site;
  void (*entry)();
  std::uint8_t landmark_count;
  std::array<Landmark, 7> landmarks;
};

// How far a stub may lie from its window. On x86 the other half of a 32-bit displacement is left
// for the operands that move into the stub.
#ifdef __x86_64__
constexpr std::size_t stub_reach = std::size_t{1} << 30;
#else
constexpr std::size_t stub_reach = std::size_t{1} << 27;
#endif

Survey find_windows(const Text& text);
// Fills in the code, the landmarks and the two ways out of a stub that is in its final place.
void write_stub(const Window& window, Stub& stub);
void write_jump(const Window& window, const Stub& stub) noexcept;

}  // namespace hearth::detail
