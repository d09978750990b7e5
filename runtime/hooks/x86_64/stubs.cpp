// A `syscall` has two bytes and a jump has five, so some of its neighbours must move to the stub.
// Those before it are preferred. The `syscall` then stays where the unwind tables and glibc's
// cancellation handler expect a blocked thread to be.
//
//     mov $202, %eax         jmp stub          stub: mov $202, %eax
//     syscall          =>    syscall                 lea site(%rip), %rcx
//                                                    jmp *entry(%rip)
//
// Nothing may jump into the middle of what moves, so most of this file is the search for jumps.
#ifdef __x86_64__

#include "hooks/stubs.hpp"

#include <Zydis/Zydis.h>
#include <emmintrin.h>

#include <bit>
#include <cstring>
#include <initializer_list>
#include <string_view>

namespace hearth::detail {
namespace {
namespace x86 {

using namespace std::string_view_literals;

constexpr std::size_t syscall_size = 2;
constexpr std::size_t jump_size = 5;
constexpr std::uint16_t syscall_opcode = 0x050f;
constexpr std::uint8_t jump_opcode = 0xe9;
constexpr std::uint8_t int3_opcode = 0xcc;

// It may read past the end of a table, where AddressSanitizer would object.
template <class T>
[[gnu::no_sanitize_address]] std::uintptr_t load(std::uintptr_t address) noexcept {
  struct [[gnu::packed, gnu::may_alias]] Unaligned {
    T value;
  };
  return static_cast<std::uintptr_t>(pointer_to<const Unaligned>(address)->value);
}

// One instruction in full. Its operands cost as much again to decode, and are seldom needed.
class Decoded {
 public:
  Decoded(std::uintptr_t address, std::uintptr_t limit) noexcept : address_(address) {
    ZydisDecoderInit(&decoder_, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    is_valid_ = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
        &decoder_, &context_, pointer_to<const void>(address), limit - address, &instruction_));
  }

  bool is_valid() const noexcept { return is_valid_; }
  const ZydisDecodedInstruction* operator->() const noexcept { return &instruction_; }
  std::uintptr_t end() const noexcept { return address_ + instruction_.length; }

  bool is_direct_branch() const noexcept { return instruction_.raw.imm[0].is_relative != 0; }
  bool is_relative() const noexcept {
    return (instruction_.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0;
  }
  // Where a direct branch goes, or what an operand that is relative to rip names.
  std::uintptr_t target() const noexcept {
    const auto& raw = instruction_.raw;
    return end() +
           static_cast<std::uintptr_t>(is_direct_branch() ? raw.imm[0].value.s : raw.disp.value);
  }

  bool falls_through() const noexcept {
    return !is_one_of({ZYDIS_MNEMONIC_JMP, ZYDIS_MNEMONIC_RET, ZYDIS_MNEMONIC_HLT,
                       ZYDIS_MNEMONIC_UD2, ZYDIS_MNEMONIC_INT3});
  }

  bool is_wide() const noexcept {
    const ZydisISAExt extension = instruction_.meta.isa_ext;
    if (extension == ZYDIS_ISA_EXT_BASE || extension == ZYDIS_ISA_EXT_LONGMODE) return false;
    return has_register([](ZydisRegister name, bool /*is_written*/) {
      const ZydisRegisterClass kind = ZydisRegisterGetClass(name);
      return kind == ZYDIS_REGCLASS_X87 || kind == ZYDIS_REGCLASS_MMX ||
             kind == ZYDIS_REGCLASS_YMM || kind == ZYDIS_REGCLASS_ZMM ||
             kind == ZYDIS_REGCLASS_MASK ||
             (kind == ZYDIS_REGCLASS_XMM && name > ZYDIS_REGISTER_XMM15);
    });
  }

  bool is_movable() const noexcept {
    // Padding and endbr64 mark places to which something unseen may jump.
    if (is_one_of(
            {ZYDIS_MNEMONIC_NOP, ZYDIS_MNEMONIC_ENDBR64, ZYDIS_MNEMONIC_UD2, ZYDIS_MNEMONIC_HLT})) {
      return false;
    }
    if (is_relative() && target() - address_ + (stub_reach / 2) >= stub_reach) return false;
    if (is_direct_branch()) return instruction_.mnemonic == ZYDIS_MNEMONIC_JMP || condition();
    return !has_register([](ZydisRegister name, bool is_written) {
      return is_written && (name == ZYDIS_REGISTER_RIP ||
                            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) ==
                                ZYDIS_REGISTER_RSP);
    });
  }

  // That of a conditional jump, if it is one that has a form with a 32-bit displacement.
  std::optional<std::uint8_t> condition() const noexcept {
    const int first = instruction_.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80;
    if (!is_direct_branch() || (instruction_.opcode & 0xf0) != first) return std::nullopt;
    return static_cast<std::uint8_t>(instruction_.opcode & 0x0f);
  }

 private:
  bool is_one_of(std::initializer_list<ZydisMnemonic> mnemonics) const noexcept {
    return std::ranges::find(mnemonics, instruction_.mnemonic) != mnemonics.end();
  }

  bool has_register(bool (*matches)(ZydisRegister, bool is_written)) const noexcept {
    std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
    const ZyanU8 count = instruction_.operand_count;
    ZydisDecoderDecodeOperands(&decoder_, &context_, &instruction_, operands.data(), count);
    return std::ranges::any_of(std::span(operands).first(count), [&](const auto& operand) {
      return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
             matches(operand.reg.value, (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0);
    });
  }

  std::uintptr_t address_;
  bool is_valid_;
  ZydisDecoder decoder_;
  ZydisDecoderContext context_;
  ZydisDecodedInstruction instruction_;
};

// A function's instructions, and the ways by which control comes to them.
class Function {
 public:
  Function(const LoadedObject& object, AddressRange range)
      : range_(range), entrances_{range.begin} {
    std::vector<std::uintptr_t> tables;
    bool jumps_indirectly = false;
    for (std::uintptr_t at = range.begin; at < range.end; at = steps_.back().range.end) {
      const Decoded decoded(at, range.end);
      if (!decoded.is_valid()) {
        steps_.clear();
        return;
      }
      const bool branches = decoded.is_direct_branch();
      steps_.push_back(
          {{at, decoded.end()}, branches ? decoded.target() : 0, decoded.falls_through()});
      is_wide_ = is_wide_ || decoded.is_wide();
      if (branches) continue;
      jumps_indirectly = jumps_indirectly || decoded->mnemonic == ZYDIS_MNEMONIC_JMP;
      if (decoded->raw.disp.size != 32) continue;
      tables.push_back(decoded.is_relative()
                           ? decoded.target()
                           : static_cast<std::uintptr_t>(decoded->raw.disp.value));
    }
    if (jumps_indirectly)
      for (const std::uintptr_t table : tables) add_cases(object, table);
  }

  AddressRange range() const noexcept { return range_; }
  bool is_decoded() const noexcept { return !steps_.empty(); }
  bool has_instruction_at(std::uintptr_t at) const noexcept { return index_of(at) < steps_.size(); }

  // A compiler may split a function into a hot and a cold part, which share their registers.
  void add_entrance(std::uintptr_t address, const Function* from) {
    entrances_.push_back(address);
    is_wide_ = is_wide_ || (from != nullptr && from->is_wide_);
  }

  // The bytes of a `syscall` may be the inside of another instruction. glibc ends the unwind
  // entries of clone and clone3 just before the call, so the function's end counts too.
  bool may_have_call_at(std::uintptr_t at) const noexcept {
    return !is_decoded() || has_instruction_at(at) || at == range_.end;
  }

  void survey(std::uintptr_t call, bool holds_no_data, Survey& found) const {
    const std::size_t index = index_of(call);
    if (index > 0 && !steps_[index - 1].falls_through && !is_target({call, call + 1}))
      return;  // Nothing leads here, as when the call has been redirected already.

    const std::uintptr_t floor = found.windows.empty() ? 0 : found.windows.back().displaced.end;
    const bool is_code = is_decoded() && (holds_no_data || is_reached(index));
    if (const auto displaced = is_code ? choose_window(index, call, floor) : std::nullopt) {
      found.windows.push_back({*displaced, call, is_wide_});
    } else {
      found.awkward.push_back(call);
    }
  }

 private:
  struct Step {
    AddressRange range;
    std::uintptr_t target;  // zero unless it is a direct branch
    bool falls_through;
  };

  // The number of instructions, if none begins there.
  std::size_t index_of(std::uintptr_t address) const noexcept {
    const auto found = std::ranges::lower_bound(steps_, address, {},
                                                [](const Step& step) { return step.range.begin; });
    if (found == steps_.end() || found->range.begin != address) return steps_.size();
    return static_cast<std::size_t>(found - steps_.begin());
  }

  // Any address that the function names may be the table of a `switch`, which holds either offsets
  // from its own start or addresses. A case may also lie in the function's other part.
  void add_cases(const LoadedObject& object, std::uintptr_t table) {
    const auto add_while_plausible = [&](std::size_t size, auto read) {
      for (std::uintptr_t at = table; object.contains(at) && object.contains(at + size - 1);
           at += size) {
        const std::uintptr_t target = read(at);
        if (target == table || !object.contains(target)) break;
        if (has_instruction_at(target)) entrances_.push_back(target);
      }
    };
    add_while_plausible(4, [&](std::uintptr_t at) { return table + load<std::int32_t>(at); });
    add_while_plausible(8, load<std::uint64_t>);
  }

  bool is_target(AddressRange range) const noexcept {
    const auto is_inside = [&](std::uintptr_t address) { return range.contains(address); };
    return std::ranges::any_of(entrances_, is_inside) ||
           std::ranges::any_of(steps_, is_inside, &Step::target);
  }

  // Hand-written functions may hold tables that happen to decode. Control never reaches those.
  bool is_reached(std::size_t index) const {
    std::vector<bool> reached(steps_.size());
    for (std::vector<std::uintptr_t> pending = entrances_; !pending.empty();) {
      std::size_t i = index_of(pending.back());
      pending.pop_back();
      for (; i < steps_.size() && !reached[i]; ++i) {
        reached[i] = true;
        if (steps_[i].target != 0) pending.push_back(steps_[i].target);
        if (!steps_[i].falls_through) break;
      }
    }
    return reached[std::min(index, steps_.size() - 1)];
  }

  // It takes what it can from before the call, down to `floor`, then the call, then what follows.
  std::optional<AddressRange> choose_window(std::size_t index, std::uintptr_t call,
                                            std::uintptr_t floor) const {
    const auto is_movable = [](const Step& step) {
      return Decoded(step.range.begin, step.range.end).is_movable();
    };
    AddressRange window{call, call};
    for (std::size_t i = index; i-- > 0;) {
      const Step& step = steps_[i];
      if (step.range.begin < floor || !step.falls_through || !is_movable(step) ||
          is_target({step.range.begin + 1, step.range.end + 1})) {
        break;
      }
      window.begin = step.range.begin;
      if (window.size() >= jump_size) return window;
    }
    if (index == steps_.size()) return std::nullopt;
    window.end += syscall_size;
    for (std::size_t i = index + 1; window.size() < jump_size; ++i) {
      if (i == steps_.size() || !steps_[i - 1].falls_through || !is_movable(steps_[i]) ||
          is_target(steps_[i].range)) {
        return std::nullopt;
      }
      window.end = steps_[i].range.end;
    }
    return window;
  }

  AddressRange range_;
  std::vector<Step> steps_;                // empty if some of it is not code
  std::vector<std::uintptr_t> entrances_;  // targets other than those of its own direct branches
  bool is_wide_ = false;
};

// Each place at which two bytes, as a little-endian word under `mask`, are `pattern`. Their first
// is far too common for memchr() to be quick.
void for_each_match(AddressRange range, std::uint16_t pattern, std::uint16_t mask, auto visit) {
  const auto matches_at = [&](std::uintptr_t at, unsigned byte) {
    const auto spread = [=](unsigned word) {
      return _mm_set1_epi8(static_cast<char>(word >> (8 * byte)));
    };
    return _mm_cmpeq_epi8(
        _mm_and_si128(_mm_loadu_si128(pointer_to<const __m128i>(at + byte)), spread(mask)),
        spread(pattern));
  };
  std::uintptr_t at = range.begin;
  for (; at + sizeof(__m128i) < range.end; at += sizeof(__m128i)) {
    const __m128i both = _mm_and_si128(matches_at(at, 0), matches_at(at, 1));
    for (auto bits = static_cast<unsigned>(_mm_movemask_epi8(both)); bits != 0; bits &= bits - 1)
      visit(at + static_cast<unsigned>(std::countr_zero(bits)));
  }
  for (; at + 1 < range.end; ++at)
    if ((load<std::uint16_t>(at) & mask) == pattern) visit(at);
}

// Decoding the whole segment would take too long, so this looks for the bytes of long jumps, and
// decodes only around the few that lead into the middle of one of `functions` from outside it.
void add_far_jumps(const Text& text, std::vector<Function>& functions) {
  const AddressRange range = text.range();
  std::vector<bool> is_wanted(range.size());
  for (const Function& function : functions) {
    const auto offset = static_cast<std::ptrdiff_t>(function.range().begin - range.begin);
    std::fill_n(is_wanted.begin() + offset + 1, function.range().size() - 1, true);
  }

  std::optional<Function> source;
  const auto consider = [&](std::uintptr_t jump, std::size_t size) {
    if (jump + size > range.end) return;
    const std::uintptr_t target = jump + size + load<std::int32_t>(jump + size - 4);
    if (!range.contains(target) || !is_wanted[target - range.begin]) return;
    Function& function = *std::ranges::upper_bound(
        functions, target, {}, [](const Function& each) { return each.range().end; });
    if (function.range().contains(jump)) return;
    if (!source || !source->range().contains(jump)) {
      source.reset();
      if (const auto around = text.function_at(jump)) source.emplace(text.object(), *around);
    }
    // The byte before the opcode may be a prefix.
    if (!source || !source->is_decoded() || source->has_instruction_at(jump) ||
        (source->has_instruction_at(jump - 1) && Decoded(jump - 1, range.end).is_direct_branch())) {
      function.add_entrance(target, source ? &*source : nullptr);
    }
  };
  for_each_match(range, jump_opcode, 0x00ff, [&](std::uintptr_t at) { consider(at, jump_size); });
  for_each_match(range, 0x800f, 0xf0ff, [&](std::uintptr_t at) { consider(at, jump_size + 1); });
}

bool is_sigreturn(const Text& text, std::uintptr_t call) noexcept {
  const std::string_view before = AddressRange{text.range().begin, call}.bytes();
  return before.ends_with("\x48\xc7\xc0\x0f\0\0\0"sv) || before.ends_with("\xb8\x0f\0\0\0"sv);
}

class StubWriter {
 public:
  explicit StubWriter(Stub& stub) noexcept : stub_(&stub) {}

  std::uintptr_t here() const noexcept { return address_of(stub_) + size_; }

  void stand_for(std::uintptr_t address) {
    stub_->landmarks.at(stub_->landmark_count++) = {
        static_cast<std::uint8_t>(size_), static_cast<std::int8_t>(address - stub_->site.original),
        0};
  }

  // Writes an instruction that ends in a displacement to `target`.
  void refer(std::initializer_list<std::uint8_t> opcode, std::uintptr_t target) {
    append(opcode);
    size_ += 4;
    aim(size_ - 4, target);
  }

  void move(AddressRange instructions) {
    for (std::uintptr_t at = instructions.begin; at < instructions.end;) {
      const Decoded decoded(at, instructions.end);
      stand_for(at);
      if (const auto condition = decoded.condition()) {
        refer({0x0f, static_cast<std::uint8_t>(0x80 | *condition)}, decoded.target());
      } else if (decoded.is_direct_branch()) {
        refer({jump_opcode}, decoded.target());
      } else {
        const std::size_t displacement = size_ + decoded->raw.disp.offset;
        append({pointer_to<const std::uint8_t>(at), decoded->length});
        if (decoded.is_relative()) aim(displacement, decoded.target());
      }
      at = decoded.end();
    }
  }

 private:
  void append(std::span<const std::uint8_t> bytes) {
    for (const std::uint8_t byte : bytes) stub_->code.at(size_++) = byte;
  }

  // Sets the displacement of the instruction that was written last.
  void aim(std::size_t offset, std::uintptr_t target) {
    const auto displacement = static_cast<std::int32_t>(target - here());
    std::memcpy(&stub_->code.at(offset), &displacement, sizeof displacement);
  }

  Stub* stub_;
  std::size_t size_ = 0;
};

}  // namespace x86
}  // namespace

Survey find_windows(const Text& text) {
  Survey found;
  std::vector<x86::Function> functions;
  std::vector<std::pair<std::uintptr_t, std::size_t>> calls;  // each with the index of its function
  x86::for_each_match(text.range(), x86::syscall_opcode, 0xffff, [&](std::uintptr_t call) {
    if (x86::is_sigreturn(text, call)) return;
    auto range = text.function_at(call);
    if (!range) range = text.function_at(call - 1);
    if (!range) return found.awkward.push_back(call);
    if (functions.empty() || functions.back().range().begin != range->begin)
      functions.emplace_back(text.object(), *range);
    if (functions.back().may_have_call_at(call)) calls.emplace_back(call, functions.size() - 1);
  });
  if (calls.empty()) return found;

  x86::add_far_jumps(text, functions);
  const bool is_libc = text.object().is_libc();
  for (const auto& [call, function] : calls) functions[function].survey(call, is_libc, found);
  return found;
}

void write_stub(const Window& window, Stub& stub) {
  const auto [begin, end] = window.displaced;
  x86::StubWriter writer(stub);
  writer.move({begin, window.call});
  writer.stand_for(window.call);
  writer.refer({0x48, 0x8d, 0x0d}, address_of(&stub.site));                 // lea site(%rip), %rcx
  writer.refer({0xff, 0x25}, address_of(static_cast<void*>(&stub.entry)));  // jmp *entry(%rip)
  stub.site.to_kernel = end == window.call ? window.call : writer.here();
  stub.site.past_kernel = stub.site.to_kernel + x86::syscall_size;
  if (end == window.call) return;
  writer.move({window.call, end});
  writer.stand_for(end);
  writer.refer({x86::jump_opcode}, end);
}

void write_jump(const Window& window, const Stub& stub) noexcept {
  auto* code = pointer_to<std::uint8_t>(window.displaced.begin);
  const auto displacement =
      static_cast<std::int32_t>(address_of(&stub) - (window.displaced.begin + x86::jump_size));
  std::memset(code, x86::int3_opcode, window.displaced.size());
  code[0] = x86::jump_opcode;
  std::memcpy(code + 1, &displacement, sizeof displacement);
}

}  // namespace hearth::detail

#endif
