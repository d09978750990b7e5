#include "inspect/symbols.hpp"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <link.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <span>

namespace hearth::detail {
namespace {

// libdw's own search for debug files may ask a server, which a dump must not wait for.
constexpr Dwfl_Callbacks only_the_files_themselves{
    .find_elf = nullptr,
    .find_debuginfo = [](auto... /*ignored*/) { return -1; },
    .section_address = nullptr,
    .debuginfo_path = nullptr};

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

Symbols::Symbols() : session_{::dwfl_begin(&only_the_files_themselves), &::dwfl_end} {}

std::string Symbols::look_up(const void* return_address) {
  const std::uintptr_t call = reinterpret_cast<std::uintptr_t>(return_address) - 1;
  const std::optional<Module> module = module_at(call);
  if (!module || !session_) return "??";
  const bool is_program = module->path.front() == '\0';
  const char* file = is_program ? "/proc/self/exe" : module->path.data();
  auto [entry, is_new] = files_.try_emplace(file);
  if (is_new) {
    ::dwfl_report_begin_add(session_.get());
    entry->second = ::dwfl_report_elf(session_.get(), file, file, -1, module->base, true);
    ::dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  const char* symbol = ::dwfl_module_addrname(entry->second, call);
  std::string text = symbol != nullptr ? readable(symbol) : "??";
  const std::uintptr_t offset = call - module->base;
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
