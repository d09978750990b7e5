#include "os/original.hpp"

#include "os/error.hpp"

// Every sanitizer has it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_set_report_path(const char* path);

namespace hearth::detail {
namespace {

const void* library_of(const void* address) noexcept {
  Dl_info found{};
  return ::dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
}

}  // namespace

void* find_original(void* next, const char* name, const char* sanitizers_name) noexcept {
  // If hearth's definition comes first, a sanitizer has lost the plain name, and must be called by
  // its other. If the sanitizer's comes first, it is what called hearth's.
  if (&__sanitizer_set_report_path != nullptr &&
      library_of(::dlsym(RTLD_DEFAULT, name)) == library_of(name)) {
    if (void* wrapper = ::dlsym(RTLD_DEFAULT, sanitizers_name)) return wrapper;
  }
  // A library that the program needs only through another is loaded after libc.
  if (next == nullptr) next = ::dlsym(RTLD_DEFAULT, name);
  if (next == nullptr)
    os::die("the program must link glibc 2.30 or later dynamically, not with -static");
  return next;
}

}  // namespace hearth::detail
