// cooperative() in a process that cannot be patched.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <pthread.h>

#include "hooks/fixture.hpp"
#include "support/sandbox.hpp"

namespace hearth::test {
namespace {

// Code cannot be rewritten under a thread that is running it.
void start_a_thread_unseen() {
  const auto create =
      reinterpret_cast<decltype(&::pthread_create)>(::dlsym(RTLD_NEXT, "pthread_create"));
  pthread_t thread{};
  ASSERT_EQ(create(&thread, nullptr, [](void* nothing) { return nothing; }, nullptr), 0);
  reinterpret_cast<decltype(&::pthread_join)>(::dlsym(RTLD_NEXT, "pthread_join"))(thread, nullptr);
}

void cooperate_in_every_way() {
  const SocketPair pair;
  char byte = 0;
  EXPECT_EQ(outcome_of([&] { return ::read(pair.near.get(), &byte, 1); },
                       [&] { ::write(pair.far.get(), "x", 1); }),
            1);
  EXPECT_EQ(cooperative([] { return cooperative([] { return 7; }); }).value(), 7);
  EXPECT_EQ(message_of<std::logic_error>(
                [] { return cooperative([] { throw std::logic_error{"own"}; }); }),
            "own");
  const Deadline passed{0s};
  EXPECT_EQ(cooperative([] { ADD_FAILURE(); }).error(), std::errc::timed_out);
}

TEST(Unpatched, CallsRunOnTheBlockingPoolAndTheReasonIsGivenOnce) {
  in_own_process([] {
    if (!detail::sanitizers::has_tsan()) start_a_thread_unseen();
    testing::internal::CaptureStderr();
    Runtime runtime{{.workers = 1}};
    runtime.run(cooperate_in_every_way);
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::MatchesRegex("hearth: cooperative.. runs its calls as blocking.. does, "
                                      "since [^\n]*(Sanitizer|thread had been started)[^\n]*\n"));
    hold_until([&] { return runtime.blocking_stats().completed >= 2; });
  });
}

}  // namespace
}  // namespace hearth::test
