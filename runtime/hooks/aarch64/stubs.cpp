// An `svc` is as long as a branch, so it is the only instruction that moves.
#ifdef __aarch64__

#include "hooks/stubs.hpp"

#include <cstring>

namespace hearth::detail {
namespace {
namespace arm {

using Word = std::uint32_t;

constexpr Word svc = 0xd400'0001;               // svc #0
constexpr Word choose_sigreturn = 0xd280'1168;  // mov x8, #139
constexpr Word push = 0xa9bf'7bf0;              // stp x16, x30, [sp, #-16]!
constexpr Word pop = 0xa8c1'7bf0;               // ldp x16, x30, [sp], #16
constexpr Word adr_x30 = 0x1000'001e;
constexpr Word ldr_x16 = 0x5800'0010;
constexpr Word br_x16 = 0xd61f'0200;

Word word_at(std::uintptr_t address) noexcept { return *pointer_to<const Word>(address); }

Word branch(std::uintptr_t from, std::uintptr_t to) noexcept {
  return 0x1400'0000 | (static_cast<Word>((to - from) / 4) & 0x03ff'ffff);
}

// The operand by which an `adr` or `ldr` at one offset in a stub names a later one.
constexpr Word literal(std::size_t from, std::size_t to) noexcept {
  return static_cast<Word>((to - from) / 4) << 5;
}

// Whether the function loads this word, which is then one of its constants.
bool is_literal(AddressRange function, std::uintptr_t address) noexcept {
  for (std::uintptr_t at = function.begin; at < function.end; at += 4) {
    const Word word = word_at(at);
    if ((word & 0x3b00'0000) != 0x1800'0000) continue;
    const std::intptr_t words = static_cast<std::int32_t>(word << 8) >> 13;
    const std::uintptr_t begin = at + static_cast<std::uintptr_t>(words * 4);
    if (AddressRange{begin, begin + (4U << (word >> 30))}.contains(address)) return true;
  }
  return false;
}

}  // namespace arm
}  // namespace

Survey find_windows(const Text& text) {
  Survey found;
  const auto [begin, end] = text.range();
  for (std::uintptr_t at = begin; at < end; at += 4) {
    if (arm::word_at(at) != arm::svc) continue;
    if (at != begin && arm::word_at(at - 4) == arm::choose_sigreturn) continue;
    const auto function = text.function_at(at);
    if (!function)
      found.awkward.push_back(at);
    else if (!arm::is_literal(*function, at))
      found.windows.push_back({{at, at + 4}, at});
  }
  return found;
}

void write_stub(const Window& window, Stub& stub) {
  const std::uintptr_t start = address_of(&stub);
  const std::array code{
      arm::push,
      arm::adr_x30 | arm::literal(4, offsetof(Stub, site)),
      arm::ldr_x16 | arm::literal(8, offsetof(Stub, entry)),
      arm::br_x16,
      arm::pop,  // 16: to_kernel
      arm::svc,
      arm::branch(start + 24, window.displaced.end),
      arm::pop,  // 28: past_kernel
      arm::branch(start + 32, window.displaced.end),
  };
  std::memcpy(stub.code.data(), code.data(), sizeof code);
  stub.site.to_kernel = start + 16;
  stub.site.past_kernel = start + 28;
  stub.landmarks = {{{0, 0, 0}, {4, 0, 16}, {20, 0, 0}, {24, 4, 0}, {28, 4, 16}, {32, 4, 0}}};
  stub.landmark_count = 6;
}

void write_jump(const Window& window, const Stub& stub) noexcept {
  *pointer_to<arm::Word>(window.call) = arm::branch(window.call, address_of(&stub));
  __builtin___clear_cache(pointer_to<char>(window.call), pointer_to<char>(window.displaced.end));
}

}  // namespace hearth::detail

#endif
