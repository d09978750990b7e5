#include "hooks/obstacles.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <system_error>

#include "hooks/objects.hpp"
#include "os/shadow_stack.hpp"
#include "os/valgrind.hpp"

namespace hearth::detail {

// These are null unless the sanitizer's runtime is linked.
[[gnu::weak, gnu::visibility("default")]] void thread_sanitizer_init() __asm__("__tsan_init");
[[gnu::weak, gnu::visibility("default")]] void memory_sanitizer_init() __asm__("__msan_init");

namespace {

std::optional<std::string> find_processor_obstacle() {
#ifdef __x86_64__
  constexpr unsigned long hwcap2_fsgsbase = 2;
  if ((::getauxval(AT_HWCAP2) & hwcap2_fsgsbase) != 0) return std::nullopt;
  return "the processor or the kernel lacks FSGSBASE, which came with Linux 5.9";
#elif defined(__aarch64__)
  return std::nullopt;
#else
  return "the processor is neither x86-64 nor aarch64";
#endif
}

// GCC's static runtime exports nothing but its wrappers, so a preloaded hearth can know it only by
// the name of its options. A program that holds hearth holds that name for another reason.
bool hides_thread_sanitizer(const LoadedObject& program) {
  constexpr std::string_view name = "TSAN_OPTIONS";
  if (program.contains(address_of(name.data())) ||
      !program.contains(address_of(::dlsym(RTLD_DEFAULT, "pthread_create")))) {
    return false;
  }
  return std::ranges::any_of(program.segments, [&](const LoadedObject::Segment& segment) {
    return LoadedObject::is_readable(segment) && (segment.p_flags & PF_W) == 0 &&
           program.range_of(segment).bytes().find(name) != std::string_view::npos;
  });
}

bool has_shadow_stack() {
  try {
    os::refuse_shadow_stack();
    return false;
  } catch (const std::system_error&) {
    return true;
  }
}

// The kernel restarts a sequence only for the kernel thread that registered its area.
bool uses_restartable_sequences(const LoadedObject& object) {
  using namespace std::string_view_literals;
  return !object.is_libc() && !object.is_loader() &&
         object.dynamic_strings().find("__rseq_offset\0"sv) != std::string_view::npos;
}

}  // namespace

std::optional<std::string> find_obstacle() {
  // Valgrind hides FSGSBASE, so it comes first in order to get the blame.
  if (os::valgrind::is_running()) return "the program runs under Valgrind";
  if (auto obstacle = find_processor_obstacle()) return obstacle;

  const std::vector<LoadedObject> objects = LoadedObject::all();
  if (std::ranges::none_of(objects, &LoadedObject::is_libc))
    return "the program is linked statically";
  if (&thread_sanitizer_init != nullptr || hides_thread_sanitizer(objects.front()))
    return "the program runs under ThreadSanitizer";
  if (&memory_sanitizer_init != nullptr) return "the program runs under MemorySanitizer";
  if (has_shadow_stack()) return "the program runs with a hardware shadow stack (CET or GCS)";

  const auto user = std::ranges::find_if(objects, uses_restartable_sequences);
  if (user == objects.end()) return std::nullopt;
  return std::string(user->path.empty() ? "the program" : user->path) +
         " uses restartable sequences";
}

}  // namespace hearth::detail
