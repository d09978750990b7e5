// wait_for_callback, on a library that answers from a thread of its own.
#include <stdexcept>

#include "support/live.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Callbacks, 1U, 2U);

// An operation that lasts until it is cancelled, and then takes a while to let go of its output.
struct Stuck {
  void start(Promise<int> done, std::optional<int> outcome = {}) {
    thread = std::jthread{[this, outcome, done = std::move(done)] {
      began.set();
      aborted.wait();
      std::this_thread::sleep_for(1ms);
      has_let_go = true;
      outcome ? done.set_value(*outcome)
              : done.set_error(std::make_error_code(std::errc::io_error));
    }};
  }

  void abort() {
    ++aborts;
    aborted.set();
  }

  Event began;
  Event aborted;
  int aborts = 0;
  bool has_let_go = false;
  std::jthread thread;
};

TEST_P(Callbacks, GiveTheValueAndCancelNothing) {
  const auto ask = [] {
    std::jthread library;
    return wait_for_callback<int>(
        [&](const Promise<int>& done) { library = std::jthread{[done] { done.set_value(7); }}; },
        [] { ADD_FAILURE() << "it was cancelled"; });
  };
  EXPECT_EQ(run(ask), 7);
  EXPECT_EQ(ask(), 7) << "on a plain thread";
}

TEST_P(Callbacks, AtADeadlineTheOperationIsCancelledAndWaitedFor) {
  const auto ask = [] {
    for (auto time = 1ms;; time *= 2) {  // until it has begun in time
      Stuck stuck;
      const Deadline limit{time};
      const Result<int> outcome = wait_for_callback<int>(
          [&](Promise<int> done) { stuck.start(std::move(done)); }, [&] { stuck.abort(); });
      EXPECT_EQ(outcome.error(), std::errc::timed_out);
      if (stuck.thread.joinable()) return stuck.has_let_go && stuck.aborts == 1;
    }
  };
  EXPECT_TRUE(run(ask));
  EXPECT_TRUE(ask()) << "on a plain thread";
}

TEST_P(Callbacks, AValueThatComesDespiteACancellationIsNotLost) {
  for (const std::optional<int> value : {std::optional{7}, std::optional<int>{}}) {
    Stuck stuck;
    auto task = runtime().spawn([&] {
      return wait_for_callback<int>([&](Promise<int> done) { stuck.start(std::move(done), value); },
                                    [&] { stuck.abort(); });
    });
    stuck.began.wait();
    task.cancel();
    const Result<int> outcome = task.join();
    EXPECT_TRUE(stuck.has_let_go);
    EXPECT_TRUE(value ? outcome == 7 : outcome.error() == std::errc::operation_canceled);
  }
}

TEST_P(Callbacks, NothingIsStartedOnceTheTimeIsUp) {
  run([] {
    const Deadline limit{0s};
    const auto never = [](auto&&...) { ADD_FAILURE() << "it was called"; };
    EXPECT_EQ(wait_for_callback<void>(never, never).error(), std::errc::timed_out);
  });
}

TEST_P(Callbacks, ADroppedPromiseEndsTheWait) {
  const Result<int> outcome =
      run([] { return wait_for_callback<int>([](const Promise<int>& /*done*/) {}, [] {}); });
  EXPECT_EQ(outcome.error(), std::future_errc::broken_promise);
}

TEST_P(Callbacks, AnExceptionFromStartWaitsForWhatItHadStarted) {
  run([] {
    Stuck stuck;
    const auto start = [&](Promise<int> done) {
      stuck.start(std::move(done));
      throw std::runtime_error{"late"};
    };
    EXPECT_EQ(message_of<std::runtime_error>(
                  [&] { return wait_for_callback<int>(start, [&] { stuck.abort(); }); }),
              "late");
    EXPECT_TRUE(stuck.has_let_go);
  });
}

TEST_P(Callbacks, SoDoesAnExceptionFromCancel) {
  Stuck stuck;
  auto task = runtime().spawn([&] {
    const auto cancel = [&] {
      stuck.abort();
      throw std::runtime_error{"rude"};
    };
    EXPECT_THROW(
        wait_for_callback<int>([&](Promise<int> done) { stuck.start(std::move(done)); }, cancel),
        std::runtime_error);
    return stuck.has_let_go;
  });
  stuck.began.wait();
  task.cancel();
  EXPECT_TRUE(task.join());
}

}  // namespace
}  // namespace hearth::test
