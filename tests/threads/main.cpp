#include <string_view>

#include "fixture.hpp"

namespace threads {
namespace {

// A lost wakeup ends the program with SIGALRM, just after it has printed the test's name.
struct TimeLimit : testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { alarm(20); }
};

void raise_and_handle() {
  const Handler handler(SIGUSR1, [](auto&) { std::fputs("!", stdout); });
  must(raise(SIGUSR1));
}

// A death test cannot do this, because GoogleTest catches the unwinding of pthread_exit.
[[noreturn]] void end_before_another_thread() {
  std::thread([first = pthread_self()] {
    settle();
    pthread_join(first, nullptr);
    settle();
    std::fputs("last", stdout);  // Only the `exit` that ends the process flushes this.
  }).detach();
  pthread_exit(nullptr);
}

}  // namespace
}  // namespace threads

int main(int argc, char** argv) {
  if (argc >= 2 && std::string_view(argv[1]) == threads::end_main_first) {
    const bool raises = argc == 3 && std::string_view(argv[2]) == threads::raise_at_exit;
    if (raises && std::atexit(threads::raise_and_handle) != 0) return 1;
    threads::end_before_another_thread();
  }
  // This style runs the program afresh. The child of a bare fork would have no workers to test.
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new threads::TimeLimit);
  return RUN_ALL_TESTS();
}
