// The program and its libraries, as they lie in memory.
#pragma once

#include <gnu/lib-names.h>
#include <link.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace hearth::detail {

template <class T>
T* pointer_to(std::uintptr_t address) noexcept {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline std::uintptr_t address_of(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

struct AddressRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  std::size_t size() const noexcept { return end - begin; }
  bool contains(std::uintptr_t address) const noexcept { return address - begin < size(); }
  std::string_view bytes() const noexcept { return {pointer_to<const char>(begin), size()}; }
};

struct LoadedObject {
  using Segment = ElfW(Phdr);

  std::string_view path;  // empty for the program
  std::uintptr_t base;
  std::span<const Segment> segments;

  // The program comes first.
  static std::vector<LoadedObject> all() {
    std::vector<LoadedObject> objects;
    const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
      static_cast<decltype(objects)*>(list)->push_back(
          {info->dlpi_name, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}});
      return 0;
    };
    ::dl_iterate_phdr(add, &objects);
    return objects;
  }

  AddressRange range_of(const Segment& segment) const noexcept {
    return {base + segment.p_vaddr, base + segment.p_vaddr + segment.p_memsz};
  }

  // Empty if there is no segment of this type.
  AddressRange find_segment(ElfW(Word) type) const noexcept {
    const auto found = std::ranges::find(segments, type, &Segment::p_type);
    return found == segments.end() ? AddressRange{} : range_of(*found);
  }

  static bool is_readable(const Segment& segment) noexcept {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0;
  }

  bool contains(std::uintptr_t address) const noexcept {
    return std::ranges::any_of(segments, [&](const Segment& segment) {
      return is_readable(segment) && range_of(segment).contains(address);
    });
  }

  // The names of what it imports and exports, each followed by a zero.
  std::string_view dynamic_strings() const noexcept {
    std::uintptr_t table = dynamic_entry(DT_STRTAB);
    if (!contains(table)) table += base;  // The loader relocates it only where it can write.
    return {pointer_to<const char>(table), dynamic_entry(DT_STRSZ)};
  }

  bool is_libc() const noexcept { return soname() == LIBC_SO; }
  bool is_loader() const noexcept { return soname() == LD_SO; }

 private:
  std::uintptr_t dynamic_entry(ElfW(Sxword) tag) const noexcept {
    const auto* entry = pointer_to<const ElfW(Dyn)>(find_segment(PT_DYNAMIC).begin);
    for (; entry != nullptr && entry->d_tag != DT_NULL; ++entry)
      if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
  }

  std::string_view soname() const noexcept {
    const std::size_t offset = dynamic_entry(DT_SONAME);
    return offset == 0 ? "" : &dynamic_strings()[offset];
  }
};

}  // namespace hearth::detail
