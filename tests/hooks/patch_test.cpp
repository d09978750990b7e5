// A process can be patched only once, so main() does it, and the tests look at the result.
#include "hooks/patch.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <iostream>
#include <memory>
#include <thread>

#include "hooks/objects.hpp"
#include "hooks/obstacles.hpp"

// The entry counts calls by their number, and notes the last Site. It answers one number, which the
// kernel does not have, by itself. Each of the functions after it makes the call that it is given.
#ifdef __x86_64__
asm(R"(
  .macro function name
    .globl \name
    \name: .cfi_startproc
  .endm
  .macro end
    ret
    .cfi_endproc
  .endm
  .pushsection .text
  function counting_entry
    mov %rcx, last_site(%rip)
    lea -128(%rsp), %rsp
    pushf
    cmp $1000, %rax
    jae 1f
    lea call_counts(%rip), %r11
    lock incq (%r11,%rax,8)
    popf
    lea 128(%rsp), %rsp
    jmp *(%rcx)
1:  mov $42, %eax
    popf
    lea 128(%rsp), %rsp
    jmp *8(%rcx)
  .cfi_endproc

  function plain_call
    mov %rdi, %rax
    mov $0, %edx
    syscall
  end
  function spared_call
    mov %rdi, %rax
    mov $0, %edx
    syscall
  end
  .globl spared_end
  spared_end:
  function call_after_relative_operand
    mov %rdi, %rax
    addq $1, side_effect(%rip)
    syscall
  end
  function call_after_branch
    mov %rdi, %rax
    test %rax, %rax
    jz 1f
    syscall
    ret
1:  mov $7, %eax
  end
  function call_that_is_a_target
    mov %rdi, %rax
    jmp 1f
    mov $0, %eax
1:  syscall
    xor %edx, %edx
    jmp 2f
    ud2
2:end
  function call_before_relative_operand
    mov %rdi, %rax
    jmp 1f
1:  syscall
    addq $1, side_effect(%rip)
  end
  function call_after_push
    mov %rdi, %rax
    push %rbx
    syscall
    mov %rax, %rdx
    pop %rbx
  end
  function call_from_cold_part
    mov %rdi, %rax
    {disp32} jmp 1f
  end
  function hot_part
    mov $0, %eax
1:  syscall
    mov %rax, %rdx
  end
  function call_from_switch
    mov %rdi, %rax
    lea 3f(%rip), %rdx
    movslq 4(%rdx), %rsi
    add %rdx, %rsi
    jmp *%rsi
1:  mov $0, %eax
2:  syscall
    mov %rax, %rdx
  end
  .pushsection .rodata
3:  .long 1b - 3b, 2b - 3b
  .popsection
  function two_calls
    mov %rdi, %rax
    jmp 1f
1:  syscall
    mov %rdi, %rax
    syscall
    mov %rax, %rdx
  end
  function wide_call
    fldz
    mov %rdi, %rax
    mov $0, %edx
    syscall
    fstp %st(0)
  end
  function call_inside_constant
    mov $0x050f, %eax
  end
  function function_with_data
    ret
  .globl data_in_function
  data_in_function:
    mov $39, %eax
    syscall
  end
  .globl data_between_functions
  data_between_functions:
    mov $39, %eax
    syscall
  function call_without_room
    mov %rdi, %rax
    jmp 1f
1:  syscall
  end
  .popsection
)");
#else
asm(R"(
  .macro function name
    .globl \name
    \name: .cfi_startproc
  .endm
  .macro end
    ret
    .cfi_endproc
  .endm
  .pushsection .text
  .balign 4
  function counting_entry
    adrp x16, last_site
    str x30, [x16, :lo12:last_site]
    sub x16, x8, #1000
    tbz x16, #63, 2f
    stp x0, x1, [sp, #-16]!
    adrp x16, call_counts
    add x16, x16, :lo12:call_counts
    add x16, x16, x8, lsl #3
1:  ldxr x0, [x16]
    add x0, x0, #1
    stxr w1, x0, [x16]
    cbnz w1, 1b
    ldp x0, x1, [sp], #16
    ldr x16, [x30]
    br x16
2:  mov x0, #42
    ldr x16, [x30, #8]
    br x16
  .cfi_endproc

  function plain_call
    mov x8, x0
    svc #0
  end
  function spared_call
    mov x8, x0
    svc #0
  end
  .globl spared_end, data_in_function, data_between_functions
  spared_end:
  data_between_functions:
    svc #0
  function function_with_data
    ldr w0, 1f
    ret
  data_in_function:
1:  svc #0
  end
  .popsection
)");
#endif

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
extern "C" {
[[gnu::used]] std::array<std::atomic<long>, 1000> call_counts;
[[gnu::used]] std::atomic<const hearth::detail::Site*> last_site;
[[gnu::used]] long side_effect;

void counting_entry();
using Call = long(long number);
Call plain_call, spared_call, spared_end, call_after_relative_operand, call_after_branch,
    call_that_is_a_target, call_before_relative_operand, call_after_push, call_from_cold_part,
    call_from_switch, two_calls, wide_call, call_inside_constant, call_without_room,
    data_in_function, data_between_functions;
}
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

namespace hearth::detail {
namespace {

using testing::HasSubstr;
using testing::Optional;

constexpr long answered_by_entry = 1000;
constexpr long entrys_answer = 42;

std::uintptr_t code_of(Call* function) { return reinterpret_cast<std::uintptr_t>(function); }

std::optional<std::string> patch() {
  const Code spared{pointer_to<const std::byte>(code_of(spared_call)),
                    pointer_to<const std::byte>(code_of(spared_end))};
  return patch_system_calls(counting_entry, {&spared, 1});
}

long count_of(std::size_t number) { return call_counts.at(number); }

// Tries both ways out of the entry, and returns the Site.
Site expect_redirected(Call* call, long times = 1) {
  const long expected = ::getppid();
  const long before = count_of(SYS_getppid);
  EXPECT_EQ(call(SYS_getppid), expected);
  EXPECT_EQ(count_of(SYS_getppid), before + times);
  const long answer = call(answered_by_entry);
  const Site site = *last_site;
  EXPECT_EQ(answer, entrys_answer);
  return site;
}

void expect_origin(std::uintptr_t pc, std::uintptr_t origin, std::size_t pushed) {
  EXPECT_THAT(origin_of(pc), Optional(testing::FieldsAre(origin, pushed)));
}

bool has_writable_code() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);)
    if (line.find(" rwx") != std::string::npos) return true;
  return false;
}

TEST(Patch, RedirectsLibcAndTheProgram) {
  expect_redirected([](long number) { return ::syscall(number); });
  EXPECT_EQ(expect_redirected(plain_call).is_wide, 0);
}

TEST(Patch, RedirectsTheLoader) {
  const long before = count_of(SYS_openat);
  EXPECT_EQ(::dlopen("/dev/null/missing.so", RTLD_NOW), nullptr);
  EXPECT_GT(count_of(SYS_openat), before);
}

TEST(Patch, LeavesSparedCodeAlone) { EXPECT_EQ(spared_call(answered_by_entry), -ENOSYS); }

TEST(Patch, LeavesDataAlone) {
#ifdef __x86_64__
  const std::string_view expected("\xb8\x27\0\0\0\x0f\x05", 7);
#else
  const std::string_view expected("\x01\0\0\xd4", 4);
#endif
  for (const std::uintptr_t data : {code_of(data_in_function), code_of(data_between_functions)})
    EXPECT_EQ((AddressRange{data, data + expected.size()}.bytes()), expected);
}

TEST(Patch, LeavesNoCodeWritable) { EXPECT_FALSE(has_writable_code()); }

TEST(Patch, SeesThreadsBeginAndEnd) {
  const long clones = count_of(SYS_clone) + count_of(SYS_clone3);
  const long exits = count_of(SYS_exit);
  std::thread([] {}).join();
  EXPECT_GT(count_of(SYS_clone) + count_of(SYS_clone3), clones);
  EXPECT_EQ(count_of(SYS_exit), exits + 1);
}

TEST(Patch, ChildrenCanBeSpawned) {
  std::string name = "true";
  const std::array<char*, 2> arguments{name.data(), nullptr};
  pid_t child = 0;
  ASSERT_EQ(::posix_spawnp(&child, name.c_str(), nullptr, nullptr, arguments.data(), environ), 0);
  int status = -1;
  EXPECT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Patch, LeavesTheReturnFromASignalAlone) {
  ASSERT_NE(std::signal(SIGUSR1, [](int) { plain_call(SYS_getppid); }), SIG_ERR);
  const long before = count_of(SYS_getppid);
  ASSERT_EQ(std::raise(SIGUSR1), 0);
  EXPECT_EQ(count_of(SYS_getppid), before + 1);
  EXPECT_EQ(count_of(SYS_rt_sigreturn), 0);
}

TEST(Patch, RefusesASecondTime) {
  EXPECT_THAT(patch(), Optional(HasSubstr("loaded twice")));
  expect_redirected(plain_call);
}

TEST(Patch, FindsNoOriginOutsideStubs) { EXPECT_FALSE(origin_of(code_of(plain_call))); }

#ifdef __x86_64__

TEST(Patch, KeepsTheInstructionInPlaceWhereItCan) {
  const Site site = expect_redirected(plain_call);
  EXPECT_EQ(site.original, code_of(plain_call) + 8);
  EXPECT_EQ(site.to_kernel, site.original);
}

TEST(Patch, ABlockedThreadIsCancelledAndUnwound) {
  struct Reader {
    std::array<int, 2> pipe{};
    std::atomic<pid_t> id = 0;
    bool unwound = false;
  } reader;
  ASSERT_EQ(::pipe(reader.pipe.data()), 0);
  const auto read_for_ever = [](void* argument) -> void* {
    const auto note = [](Reader* self) { self->unwound = true; };
    const std::unique_ptr<Reader, decltype(note)> self(static_cast<Reader*>(argument));
    self->id = ::gettid();
    char byte = 0;
    return ::read(self->pipe[0], &byte, 1) < 0 ? nullptr : argument;
  };
  pthread_t thread{};
  ASSERT_EQ(::pthread_create(&thread, nullptr, read_for_ever, &reader), 0);
  for (std::string call; call != std::to_string(SYS_read);)
    std::ifstream("/proc/self/task/" + std::to_string(reader.id) + "/syscall") >> call;
  ::pthread_cancel(thread);
  void* result = nullptr;
  ::pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);  // NOLINT(performance-no-int-to-ptr)
  EXPECT_TRUE(reader.unwound);
  for (const int end : reader.pipe) ::close(end);
}

TEST(Patch, RelocatesOperands) {
  side_effect = 0;
  expect_redirected(call_after_relative_operand);
  expect_redirected(call_before_relative_operand);
  EXPECT_EQ(side_effect, 4);
}

TEST(Patch, RelocatesAConditionalJump) {
  const Site site = expect_redirected(call_after_branch);
  EXPECT_EQ(site.to_kernel, site.original);
  EXPECT_EQ(call_after_branch(0), 7);
}

TEST(Patch, NeverMovesAChangeOfTheStackPointer) {
  const Site site = expect_redirected(call_after_push);
  EXPECT_NE(site.to_kernel, site.original);
}

TEST(Patch, SeesAJumpFromAnotherFunction) { expect_redirected(call_from_cold_part); }
TEST(Patch, SeesAJumpThroughATable) { expect_redirected(call_from_switch); }
TEST(Patch, KeepsNeighbouringWindowsApart) { expect_redirected(two_calls, 2); }
TEST(Patch, NotesWideRegisters) { EXPECT_NE(expect_redirected(wide_call).is_wide, 0); }
TEST(Patch, LeavesAConstantAlone) { EXPECT_EQ(call_inside_constant(0), 0x050f); }
TEST(Patch, LeavesACallWithoutRoom) { EXPECT_EQ(call_without_room(answered_by_entry), -ENOSYS); }

TEST(Patch, MovesAJumpThatFollowsTheCall) { expect_redirected(call_that_is_a_target); }

TEST(Patch, TellsWhatAStubStandsFor) {
  const Site site = expect_redirected(call_before_relative_operand);
  expect_origin(site.to_kernel - 6, site.original, 0);
  expect_origin(site.to_kernel, site.original, 0);
  expect_origin(site.past_kernel, site.original + 2, 0);
  expect_origin(site.past_kernel + 8, site.original + 10, 0);
}

#else

TEST(Patch, TellsWhatAStubStandsFor) {
  const Site site = expect_redirected(plain_call);
  expect_origin(site.to_kernel - 16, site.original, 0);
  expect_origin(site.to_kernel, site.original, 16);
  expect_origin(site.to_kernel + 4, site.original, 0);
  expect_origin(site.to_kernel + 8, site.original + 4, 0);
  expect_origin(site.past_kernel, site.original + 4, 16);
  expect_origin(site.past_kernel + 4, site.original + 4, 0);
}

#endif

// This runs in a child that is forked before the patch, and gives that child's status.
enum class Hardened { refused_cleanly, unsupported, wrong };
Hardened patch_when_hardened() {
  constexpr int pr_set_mdwe = 65;  // Linux 6.3
  if (::prctl(pr_set_mdwe, 1UL, 0UL, 0UL, 0UL) != 0) return Hardened::unsupported;
  const bool refused = patch().value_or("").find("not allowed") != std::string::npos;
  const bool intact = ::syscall(answered_by_entry) == -1 && last_site == nullptr;
  return refused && intact && !has_writable_code() ? Hardened::refused_cleanly : Hardened::wrong;
}

int hardened_status = -1;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

TEST(Patch, RefusesCleanlyWhereCodeMayNotBeWritten) {
  ASSERT_TRUE(WIFEXITED(hardened_status));
  const auto outcome = static_cast<Hardened>(WEXITSTATUS(hardened_status));
  if (outcome == Hardened::unsupported) GTEST_SKIP() << "The kernel lacks PR_SET_MDWE.";
  EXPECT_EQ(outcome, Hardened::refused_cleanly);
}

}  // namespace
}  // namespace hearth::detail

int main(int argc, char** argv) {
  using namespace hearth::detail;
  testing::InitGoogleTest(&argc, argv);
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  if (const auto obstacle = find_obstacle()) {
    std::cout << "[  SKIPPED ] Nothing is patched, because " << *obstacle << ".\n";
    return 0;
  }
  ::alarm(60);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(static_cast<int>(patch_when_hardened()));
  ::waitpid(child, &hardened_status, 0);
  if (const auto refusal = patch()) {
    std::cerr << "Nothing is patched, because " << *refusal << ".\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
