// A process starts its first thread, or is down to one again. Each test has a process of its own.
#include <dlfcn.h>
#include <sched.h>

#include <filesystem>

#include "fixture.hpp"

namespace threads {
namespace {

std::function<void()>& constructors_step() {
  static std::function<void()> step;
  return step;
}

// Exits with the number of threads that ran the body: one in a library's constructor, and one
// after.
[[noreturn]] void start_threads_during_and_after_dlopen(const std::function<void()>& body) {
  alarm(20);
  int finished = 0;
  constructors_step() = [&] {
    on_thread([&] {
      body();
      ++finished;
    });
  };
  if (dlopen(HEARTH_LOADED_LIBRARY, RTLD_NOW) != nullptr) constructors_step()();
  _exit(finished);
}

TEST(FirstThread, MayBeStartedAndJoinedByAConstructorUnderDlopen) {
  EXPECT_EXIT(start_threads_during_and_after_dlopen(linger), testing::ExitedWithCode(2), "");
}

// A container may refuse the call, so the test asks only that it returns.
TEST(FirstThread, MayCallUnshareWhileAConstructorUnderDlopenWaitsForIt) {
  EXPECT_EXIT(start_threads_during_and_after_dlopen([] { unshare(CLONE_FS); }),
              testing::ExitedWithCode(2), "");
}

struct Holdings {
  static long count(const char* directory) {
    return std::distance(std::filesystem::directory_iterator(directory), {});
  }

  bool operator==(const Holdings&) const = default;

  long threads = count("/proc/self/task");
  long descriptors = count("/proc/self/fd");
};

// Exits with zero if a second thread comes with helpers just as the first did. The kernel has none.
[[noreturn]] void start_a_thread_after_being_alone_again() {
  alarm(20);
  const Holdings alone;
  const auto has_helpers = [&] {
    bool found = false;
    on_thread([&] { found = Holdings().threads > alone.threads + 1; });
    return found;
  };
  const bool had_helpers = has_helpers();
  while (Holdings() != alone) linger();
  _exit(has_helpers() == had_helpers ? 0 : 1);
}

TEST(FirstThread, WhatCameWithItGoesOnceTheProgramIsAloneAndReturnsWithTheNext) {
  EXPECT_EXIT(start_a_thread_after_being_alone_again(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace threads

extern "C" [[gnu::visibility("default")]] void while_loading() { threads::constructors_step()(); }
