#include "inspect/symbols.hpp"

#include <cxxabi.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace hearth::detail {
namespace {

// Empty if the file does not hold that much.
template <class T>
std::vector<T> read_array(std::ifstream& file, std::uint64_t offset, std::uint64_t bytes) {
  const auto size =
      static_cast<std::uint64_t>(std::max<std::streamoff>(file.seekg(0, std::ios::end).tellg(), 0));
  if (offset > size || bytes > size - offset) return {};
  std::vector<T> items(bytes / sizeof(T));
  file.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(items.data()),
            static_cast<std::streamsize>(items.size() * sizeof(T)));
  return items;
}

// A template's name can run to pages.
std::string readable(const char* symbol) {
  constexpr std::size_t longest = 200;
  const std::unique_ptr<char, decltype(&std::free)> demangled{
      std::string_view{symbol}.starts_with("_Z")
          ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr)
          : nullptr,
      &std::free};
  const std::string name = demangled ? demangled.get() : symbol;
  return name.size() <= longest ? name : name.substr(0, longest) + "...";
}

struct Module {
  std::array<char, PATH_MAX> path{};  // empty for the program itself
  std::uintptr_t base = 0;
};

// dladdr() would wait for as long as any thread is stuck inside dlopen().
std::optional<Module> module_at(std::uintptr_t address) {
  struct Search {
    std::uintptr_t address;
    std::optional<Module> found;
  } search{address, std::nullopt};
  ::dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t /*size*/, void* argument) {
        auto& [wanted, found] = *static_cast<Search*>(argument);
        for (const auto& segment : std::span{loaded->dlpi_phdr, loaded->dlpi_phnum}) {
          if (segment.p_type != PT_LOAD ||
              wanted - loaded->dlpi_addr - segment.p_vaddr >= segment.p_memsz)
            continue;
          Module& module = found.emplace(Module{.base = loaded->dlpi_addr});
          std::string_view{loaded->dlpi_name}.copy(module.path.data(), module.path.size() - 1);
          return 1;
        }
        return 0;
      },
      &search);
  return search.found;
}

}  // namespace

Symbols::Table Symbols::read_table(const std::string& file) {
  using Header = ElfW(Ehdr);
  using Section = ElfW(Shdr);
  std::ifstream in{file, std::ios::binary};
  const auto header = read_array<Header>(in, 0, sizeof(Header));
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0) return {};
  const auto sections =
      read_array<Section>(in, header[0].e_shoff, header[0].e_shnum * sizeof(Section));
  auto symbols = std::ranges::find(sections, unsigned{SHT_SYMTAB}, &Section::sh_type);
  if (symbols == sections.end())
    symbols = std::ranges::find(sections, unsigned{SHT_DYNSYM}, &Section::sh_type);
  if (symbols == sections.end() || symbols->sh_link >= sections.size()) return {};

  const Section& strings = sections[symbols->sh_link];
  const auto names = read_array<char>(in, strings.sh_offset, strings.sh_size);
  Table table{{}, {names.begin(), names.end()}};
  for (const auto& symbol : read_array<ElfW(Sym)>(in, symbols->sh_offset, symbols->sh_size)) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size != 0 &&
        symbol.st_name < names.size()) {
      table.functions[symbol.st_value] = {symbol.st_size, symbol.st_name};
    }
  }
  return table;
}

std::string Symbols::look_up(const void* return_address) {
  const char* call = static_cast<const char*>(return_address) - 1;
  const std::optional<Module> module = module_at(reinterpret_cast<std::uintptr_t>(call));
  if (!module) return "??";
  const bool is_program = module->path.front() == '\0';
  const std::string file = is_program ? "/proc/self/exe" : module->path.data();
  const auto [entry, is_new] = tables_.try_emplace(file);
  Table& table = entry->second;
  if (is_new) table = read_table(file);

  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(call) - module->base;
  std::string text = "??";
  if (const auto after = table.functions.upper_bound(offset); after != table.functions.begin()) {
    const auto& [start, function] = *std::prev(after);
    if (offset - start < function.size) text = readable(&table.names[function.name]);
  }
  std::error_code unreadable;
  const auto path =
      is_program ? std::filesystem::read_symlink(file, unreadable) : std::filesystem::path{file};
  std::array<char, 16> digits{};
  text.append(" (").append(path.filename()).append("+0x");
  return text.append(digits.begin(), std::to_chars(digits.begin(), digits.end(), offset, 16).ptr) +
         ")";
}

const std::string& Symbols::describe(const void* return_address) {
  const auto [entry, is_new] = known_.try_emplace(return_address);
  if (is_new) entry->second = look_up(return_address);
  return entry->second;
}

}  // namespace hearth::detail
