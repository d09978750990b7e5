// On any other processor find_obstacle() refuses, so nothing is patched and none of this is
// reached. It lets a program that uses the hooks link there, and run on kernel threads.
#if !defined(__x86_64__) && !defined(__aarch64__)
#include <cstdlib>

#include "hooks/machine.hpp"
#include "hooks/stubs.hpp"
#include "os/system_call.hpp"

namespace hearth::detail {

// NOLINTBEGIN(readability-named-parameter)
void hearth_entry() { std::abort(); }
void hearth_own_code_end() { std::abort(); }
void hearth_call_beneath(void*, void (*)(void*), const Frame* const*) { std::abort(); }
void hearth_resume_context(ucontext_t&) { std::abort(); }

std::uintptr_t program_counter(const ucontext_t&) noexcept { std::abort(); }
void set_program_counter(ucontext_t&, std::uintptr_t) noexcept { std::abort(); }
Disguise disguise(ucontext_t&) noexcept { std::abort(); }
void undo_disguise(ucontext_t&, const Disguise&) noexcept { std::abort(); }
ucontext_t* copy_context(const ucontext_t&, std::span<std::byte>) noexcept { std::abort(); }

Survey find_windows(const Text&) { std::abort(); }
void write_stub(const Window&, Stub&) { std::abort(); }
void write_jump(const Window&, const Stub&) noexcept { std::abort(); }

std::span<const std::byte> os::system_call_code() noexcept { std::abort(); }
std::uintptr_t os::recheck_point(std::uintptr_t) noexcept { std::abort(); }
// NOLINTEND(readability-named-parameter)

}  // namespace hearth::detail
#endif
