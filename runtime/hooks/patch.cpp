// Everything that can fail comes before the first write: the search, the mapping of the stubs, and
// making the code writable. A refusal therefore has no instruction to put back.
#include "hooks/patch.hpp"

#include <gnu/libc-version.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <system_error>

#include "hooks/stubs.hpp"

namespace hearth::detail {

Text::Text(const LoadedObject& object, AddressRange segment)
    : object_(&object), header_(object.find_segment(PT_GNU_EH_FRAME).begin) {
  // Version 1, with four bytes for every number, is what all linkers write.
  struct Header {
    std::array<std::uint8_t, 4> format;
    std::int32_t frames;
    std::uint32_t rows;
  };
  const auto* header = pointer_to<const Header>(header_);
  if (header == nullptr || header->format != decltype(Header::format){1, 0x1b, 0x03, 0x3b}) return;
  rows_ = {pointer_to<const Row>(header_ + sizeof(Header)), header->rows};
  rows_ = rows_before(segment.end).subspan(rows_before(segment.begin).size());
  if (!rows_.empty()) range_ = {function_of(rows_.front()).begin, function_of(rows_.back()).end};
}

std::optional<AddressRange> Text::function_at(std::uintptr_t address) const noexcept {
  const auto rows = rows_before(address + 1);
  if (rows.empty()) return std::nullopt;
  const AddressRange function = function_of(rows.back());
  return function.contains(address) ? std::optional(function) : std::nullopt;
}

std::span<const Text::Row> Text::rows_before(std::uintptr_t address) const noexcept {
  const auto offset = static_cast<std::intptr_t>(address - header_);
  return {rows_.begin(), std::ranges::lower_bound(rows_, offset, {}, &Row::function)};
}

AddressRange Text::function_of(const Row& row) const noexcept {
  const auto offset = [](std::uintptr_t from, std::intptr_t by) {
    return from + static_cast<std::uintptr_t>(by);
  };
  struct {
    std::uint32_t length, common_part;
    std::int32_t begin;
    std::uint32_t size;
  } description{};
  const std::uintptr_t address = offset(header_, row.description);
  std::memcpy(&description, pointer_to<const void>(address), sizeof description);
  // A description in a rarer encoding seems to disagree with its row, and is taken to be empty.
  const std::uintptr_t begin = offset(header_, row.function);
  const bool agrees = offset(address + 8, description.begin) == begin;
  return {begin, agrees ? begin + description.size : begin};
}

namespace {

AddressRange whole_pages(AddressRange range) noexcept {
  const auto mask = static_cast<std::uintptr_t>(::getpagesize()) - 1;
  return {range.begin & ~mask, (range.end + mask) & ~mask};
}

bool set_protection(AddressRange range, int protection) noexcept {
  const AddressRange pages = whole_pages(range);
  return ::mprotect(pointer_to<void>(pages.begin), pages.size(), protection) == 0;
}

struct UnmapStubs {
  std::size_t bytes = 0;
  void operator()(Stub* stubs) const noexcept { ::munmap(stubs, bytes); }
};
using MappedStubs = std::unique_ptr<Stub, UnmapStubs>;

// Returns null if there is no room within reach. It looks below the code first, because the heap
// grows above a program, and the stack above the libraries.
MappedStubs map_stubs_near(AddressRange code, std::size_t bytes) {
  for (const bool below : {true, false}) {
    for (std::size_t gap = 0x1'0000; gap < stub_reach; gap += gap / 4) {
      if (below && code.begin < gap + bytes) break;
      const std::uintptr_t hint = below ? code.begin - gap - bytes : code.end + gap;
      void* memory = ::mmap(pointer_to<void>(whole_pages({hint, hint}).begin), bytes,
                            PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (memory == MAP_FAILED) return nullptr;
      MappedStubs stubs(static_cast<Stub*>(memory), {bytes});
      const std::uintptr_t begin = address_of(memory);
      if (std::max(code.end, begin + bytes) - std::min(code.begin, begin) < stub_reach)
        return stubs;
    }
  }
  return nullptr;
}

// The changes to one segment.
struct SegmentPatch {
  AddressRange segment;
  int protection;
  std::vector<Window> windows;
  MappedStubs stubs;

  AddressRange stub_range() const noexcept {
    return {address_of(stubs.get()), address_of(stubs.get() + windows.size())};
  }
};

[[noreturn]] void refuse_for_policy() {
  throw std::system_error(errno, std::generic_category(),
                          "the process is not allowed to change its own code");
}

void write_stubs(const SegmentPatch& patch, void (*entry)()) {
  Stub* stub = patch.stubs.get();
  for (const Window& window : patch.windows) {
    stub->entry = entry;
    stub->site.original = window.call;
    stub->site.is_wide = window.is_wide ? 1 : 0;
    write_stub(window, *stub++);
  }
  const AddressRange range = patch.stub_range();
  __builtin___clear_cache(pointer_to<char>(range.begin), pointer_to<char>(range.end));
  if (!set_protection(range, PROT_READ | PROT_EXEC)) refuse_for_policy();
}

// A wake that libc made unseen would be lost, so libc is patched wholly or not at all. Elsewhere a
// site with no room for a jump is left, as one without unwind tables is.
void plan_patches(const LoadedObject& object, std::span<const Code> spared,
                  std::vector<SegmentPatch>& patches) {
  const std::size_t earlier = patches.size();
  for (const LoadedObject::Segment& segment : object.segments) {
    if (!LoadedObject::is_readable(segment) || (segment.p_flags & PF_X) == 0) continue;
    const AddressRange range = object.range_of(segment);
    auto [windows, awkward] = find_windows(Text(object, range));
    if (object.is_libc() && !awkward.empty()) {
      throw std::runtime_error("the system call at byte " +
                               std::to_string(awkward.front() - object.base) + " of " +
                               std::string(object.path) + " cannot be redirected");
    }
    std::erase_if(windows, [&](const Window& window) {
      return std::ranges::any_of(
          spared, [&](Code code) { return window.call - address_of(code.data()) < code.size(); });
    });
    if (windows.empty()) continue;
    const int protection = PROT_READ | PROT_EXEC | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0);
    if (MappedStubs stubs = map_stubs_near(range, windows.size() * sizeof(Stub))) {
      patches.push_back({range, protection, std::move(windows), std::move(stubs)});
    } else if (object.is_libc()) {
      throw std::runtime_error("there is no free memory near libc");
    }
  }
  if (object.is_libc() && patches.size() == earlier) {
    throw std::runtime_error(
        "libc has no system call left to redirect, as if hearth were loaded twice");
  }
}

// The code stays executable meanwhile, since mprotect() itself is part of it.
class WritableCode {
 public:
  explicit WritableCode(const SegmentPatch& patch) : patch_(&patch) {
    if (!set_protection(patch.segment, patch.protection | PROT_WRITE)) refuse_for_policy();
  }

 private:
  struct Restore {
    void operator()(const SegmentPatch* patch) const noexcept {
      set_protection(patch->segment, patch->protection);
    }
  };
  std::unique_ptr<const SegmentPatch, Restore> patch_;
};

// It is never freed, because system calls are made until the process's last instruction.
// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
constinit std::atomic<const std::vector<SegmentPatch>*> applied_patches{nullptr};

void apply_patches(std::unique_ptr<const std::vector<SegmentPatch>> owned) {
  const std::vector<SegmentPatch>& patches = *owned;
  const std::vector<WritableCode> writable(patches.begin(), patches.end());
  applied_patches = owned.release();

  // A signal handler must not run into half of a jump.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  for (const SegmentPatch& patch : patches) {
    const Stub* stub = patch.stubs.get();
    for (const Window& window : patch.windows) write_jump(window, *stub++);
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

std::optional<std::string> patch_system_calls(void (*entry)(), std::span<const Code> spared) {
  const std::vector<LoadedObject> objects = LoadedObject::all();
  if (std::ranges::none_of(objects, &LoadedObject::is_libc) ||
      ::strverscmp(::gnu_get_libc_version(), "2.34") < 0) {
    return "the C library is not a shared glibc of version 2.34 or later";
  }
  try {
    auto patches = std::make_unique<std::vector<SegmentPatch>>();
    for (const LoadedObject& object : objects)
      if (!object.contains(::getauxval(AT_SYSINFO_EHDR))) plan_patches(object, spared, *patches);
    for (const SegmentPatch& patch : *patches) write_stubs(patch, entry);
    apply_patches(std::move(patches));
    return std::nullopt;
  } catch (const std::runtime_error& refusal) {
    return refusal.what();
  }
}

std::optional<Origin> origin_of(std::uintptr_t pc) noexcept {
  const std::vector<SegmentPatch>* patches = applied_patches;
  if (patches == nullptr) return std::nullopt;
  for (const SegmentPatch& patch : *patches) {
    const AddressRange range = patch.stub_range();
    if (!range.contains(pc)) continue;
    const Stub& stub = patch.stubs.get()[(pc - range.begin) / sizeof(Stub)];
    const Stub::Landmark* landmark = &stub.landmarks[stub.landmark_count - 1U];
    while (landmark->offset > pc - address_of(&stub)) --landmark;
    return Origin{stub.site.original + static_cast<std::uintptr_t>(landmark->distance),
                  landmark->pushed};
  }
  return std::nullopt;
}

}  // namespace hearth::detail
