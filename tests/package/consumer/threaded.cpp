// Starts a thread, and prints whether libc's code has been changed and whether Zydis is loaded.
// Unless WITH_RUNTIME is defined, it refers to nothing of hearth's.
#include <link.h>

#include <fstream>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <thread>

#ifdef WITH_RUNTIME
#include <hearth/hearth.hpp>
#endif

namespace {

bool differs_from_its_file(const dl_phdr_info& library) {
  std::ifstream file{library.dlpi_name, std::ios::binary};
  for (const auto& segment : std::span{library.dlpi_phdr, library.dlpi_phnum}) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    std::string code(segment.p_filesz, '\0');
    file.seekg(static_cast<std::streamoff>(segment.p_offset));
    file.read(code.data(), static_cast<std::streamsize>(code.size()));
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* loaded = reinterpret_cast<const char*>(library.dlpi_addr + segment.p_vaddr);
    if (code != std::string_view{loaded, code.size()}) return true;
  }
  return false;
}

struct Findings {
  bool is_patched = false;
  bool has_zydis = false;
};

int look_at(dl_phdr_info* library, std::size_t /*size*/, void* into) {
  Findings& findings = *static_cast<Findings*>(into);
  const std::string_view name = library->dlpi_name;
  if (name.ends_with("/libc.so.6")) findings.is_patched = differs_from_its_file(*library);
  if (name.find("/libZydis") != std::string_view::npos) findings.has_zydis = true;
  return 0;
}

}  // namespace

int main() {
#ifdef WITH_RUNTIME
  hearth::Runtime{}.run([] {});
#endif
  std::thread{[] {}}.join();
  Findings findings;
  ::dl_iterate_phdr(look_at, &findings);
  std::cout << (findings.is_patched ? "patched" : "unpatched")
            << (findings.has_zydis ? " zydis" : "") << '\n';
}
