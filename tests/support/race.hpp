// Racing an operation against each thing that can interrupt it.
#pragma once

#include <functional>

#include "support/live.hpp"

namespace hearth::test {

// A Subject has:
//   std::error_code wait()   the operation, which takes one unit of something
//   void supply()            provides that unit
//   bool take_leftover(bool expected)   whether the unit is still there
//   close() and closed       optionally: a close, and the error that it gives
//
// Whichever wins each race, the unit must be taken exactly once.
template <class Subject>
class Race {
 public:
  explicit Race(Runtime& runtime) : runtime_{runtime} {}

  void run() {
    alone();
    for (int round = 0; round < (sanitized() ? 15 : 80); ++round) {
      against_deadline(round);
      against_cancellation(round);
      if constexpr (closable) against_close(round);
    }
  }

 private:
  static constexpr bool closable = requires(Subject subject) { subject.close(); };

  // With nothing supplied, each interruption ends the wait by itself, and the subject stays usable.
  void alone() {
    Subject subject;
    const auto limited = [&] {
      const Deadline limit{300us};
      return subject.wait();
    };
    EXPECT_EQ(runtime_.run(limited), std::errc::timed_out);
    EXPECT_EQ(limited(), std::errc::timed_out) << "on a plain thread";
    Task<std::error_code> waiter = start(subject);
    std::this_thread::sleep_for(300us);
    waiter.cancel();
    EXPECT_EQ(waiter.join(), std::errc::operation_canceled);
    waiter = start(subject);
    subject.supply();
    EXPECT_EQ(waiter.join(), std::error_code{});
  }

  void against_deadline(int round) {
    Subject subject;
    Task<std::error_code> waiter = runtime_.spawn([&] {
      const Deadline limit{40us};
      return subject.wait();
    });
    compute_for(round * 2us);
    subject.supply();
    check(subject, waiter.join(), std::errc::timed_out);
  }

  void against_cancellation(int round) {
    Subject subject;
    Task<std::error_code> waiter = start(subject);
    Task<void> supplier = runtime_.spawn([&] { subject.supply(); });
    compute_for(round * 1us);
    waiter.cancel();
    supplier.join();
    check(subject, waiter.join(), std::errc::operation_canceled);
  }

  void against_close(int round) {
    Subject subject;
    Task<std::error_code> waiter = start(subject);
    compute_for(round * 1us);
    const bool supplied = round % 2 == 0;
    if (supplied) subject.supply();
    round % 3 == 0 ? runtime_.run([&] { subject.close(); }) : subject.close();
    const std::error_code error = waiter.join();
    EXPECT_TRUE(error == Subject::closed || (supplied && !error)) << error.message();
  }

  Task<std::error_code> start(Subject& subject) {
    return runtime_.spawn([&] { return subject.wait(); });
  }

  static void check(Subject& subject, std::error_code error, std::errc interruption) {
    if (error) {
      EXPECT_EQ(error, interruption);
    }
    EXPECT_EQ(subject.take_leftover(error == interruption), error == interruption);
  }

  Runtime& runtime_;
};

// For subjects whose unit passes through the kernel, and so may still be on its way.
template <class Subject>
bool take_eventually(Subject& subject, bool expected) {
  const Deadline limit{expected ? std::chrono::microseconds{forever} : 50us};
  return !subject.wait();
}

}  // namespace hearth::test
