#include "inspect/symbols.hpp"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <link.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <span>

#include "os/fd.hpp"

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
  std::uintptr_t address;  // within it
  std::optional<std::uintptr_t> base{};
  std::string path = std::string(PATH_MAX, '\0');  // none for the program itself
};

// dladdr() would wait for as long as any thread is stuck inside dlopen().
Module module_at(std::uintptr_t address) {
  Module module{address};
  ::dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t /*size*/, void* argument) {
        auto& [wanted, base, path] = *static_cast<Module*>(argument);
        for (const auto& segment : std::span{loaded->dlpi_phdr, loaded->dlpi_phnum}) {
          if (segment.p_type != PT_LOAD ||
              wanted - loaded->dlpi_addr - segment.p_vaddr >= segment.p_memsz)
            continue;
          base = loaded->dlpi_addr;
          std::string_view{loaded->dlpi_name}.copy(path.data(), path.size() - 1);
          return 1;
        }
        return 0;
      },
      &module);
  return module;
}

}  // namespace

Symbols::Symbols() : session_{::dwfl_begin(&only_the_files_themselves), &::dwfl_end} {}

Symbols::Functions Symbols::functions_in(const char* file, std::uintptr_t base) {
  os::Fd opened{::open(file, O_RDONLY | O_CLOEXEC)};
  if (opened.get() < 0 || !session_) return {};
  ::dwfl_report_begin_add(session_.get());
  Dwfl_Module* module = ::dwfl_report_elf(session_.get(), file, file, opened.get(), base, true);
  ::dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module == nullptr) return {};
  opened.release();

  Functions functions;
  for (int i = 0, count = ::dwfl_module_getsymtab(module); i < count; ++i) {
    GElf_Sym symbol{};
    GElf_Addr start = 0;
    const char* name =
        ::dwfl_module_getsym_info(module, i, &symbol, &start, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size != 0)
      functions[start] = {symbol.st_size, name};
  }
  return functions;
}

std::string Symbols::look_up(const void* return_address) {
  const std::uintptr_t call = reinterpret_cast<std::uintptr_t>(return_address) - 1;
  const Module module = module_at(call);
  if (!module.base) return "??";
  const bool is_program = module.path.front() == '\0';
  const char* file = is_program ? "/proc/self/exe" : module.path.c_str();
  const auto [entry, is_new] = files_.try_emplace(file);
  Functions& functions = entry->second;
  if (is_new) functions = functions_in(file, *module.base);

  std::string text = "??";
  if (const auto after = functions.upper_bound(call); after != functions.begin()) {
    const auto& [start, function] = *std::prev(after);
    if (call - start < function.size) text = readable(function.name);
  }
  const std::uintptr_t offset = call - *module.base;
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
