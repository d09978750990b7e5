// Restricting a test's own child process, as a container would.
#pragma once

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

#ifndef GTEST_FLAG_SET  // before GoogleTest 1.12
#define GTEST_FLAG_SET(name, value) (testing::GTEST_FLAG(name) = (value))
#endif

namespace hearth::test {

struct ArgumentIs {
  unsigned position;
  std::uint32_t value;
};

// From now on this process's calls of `number` meet seccomp's `action`.
inline void filter(long number, std::uint32_t action, std::optional<ArgumentIs> only) {
  const auto load = [](std::size_t offset) {
    return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)};
  };
  const auto unless_equal_skip = [](std::uint32_t value, std::uint8_t count) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, 0, count, value};
  };
  std::vector<sock_filter> program{
      load(offsetof(seccomp_data, nr)),
      unless_equal_skip(static_cast<std::uint32_t>(number), only ? 3 : 1)};
  if (only) {
    program.push_back(load(offsetof(seccomp_data, args) + (std::size_t{8} * only->position)));
    program.push_back(unless_equal_skip(only->value, 1));
  }
  program.push_back({BPF_RET | BPF_K, 0, 0, action});
  program.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  const sock_fprog whole{static_cast<unsigned short>(program.size()), program.data()};
  ASSERT_EQ(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &whole), 0);
}

// They fail with `error`.
inline void forbid(long number, int error, std::optional<ArgumentIs> only = std::nullopt) {
  filter(number, SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error), only);
}

// Runs `body`, with its expectations, in a fresh copy of this program.
template <class Body>
void in_own_process(Body body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    body();
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::_Exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace hearth::test
