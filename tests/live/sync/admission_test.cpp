// Admission on a real runtime. tests/unit/admission_test.cpp has the policy's figures.
#include <gmock/gmock.h>

#include "support/live.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

HEARTH_SUITE(Admitting, 1U, 2U);

template <class Serve>
void ask(Admission& admission, Serve serve) {
  const Deadline limit{50ms};
  if (const auto ticket = admission.enter()) {
    serve();
  } else {
    EXPECT_EQ(ticket.error(), std::errc::resource_unavailable_try_again);
  }
}

// Each of many fibers asks over and over, until the service has had to refuse for that cause.
template <class Serve>
void crowd_until_refused(Admission& admission, std::uint64_t AdmissionStats::* cause, Serve serve) {
  Scope clients;
  for (int i = 0; i < 400; ++i) {
    clients.spawn([&] {
      while (admission.stats().*cause == 0) {
        ask(admission, serve);
        this_fiber::yield();
      }
    });
  }
  clients.join();
}

void expect_recovery(Admission& admission) {
  while (admission.stats().is_overloaded) this_fiber::sleep_for(1ms);
  for (int i = 0; i < 100; ++i) EXPECT_TRUE(admission.enter());
  EXPECT_EQ(admission.stats().in_flight, 0U);
}

TEST_P(Admitting, FibersThatQueueForAWorkerAreRefusedUntilTheQueueHasGone) {
  Admission admission;
  run([&] {
    crowd_until_refused(admission, &AdmissionStats::workers_busy, [] { compute_for(300us); });
    EXPECT_GT(admission.stats().time_queued, 6ms);
    expect_recovery(admission);
  });
}

HEARTH_SUITE(AdmittingAcross, 2U);

TEST_P(AdmittingAcross, AStolenFiberBringsItsWaitWithIt) {
  Options no_spares = options();
  no_spares.spare_threads = 0;  // or one would end the wait early
  restart(no_spares);
  Admission admission;
  std::atomic<bool> is_held = false;
  std::atomic<bool> may_steal = false;
  const Task<void> thief = runtime().spawn({.worker = 1}, [&] {
    is_held = true;
    hold_until(may_steal);
  });
  hold_until(is_held);
  const auto spawn_and_hold = [&] {
    const Task<void> request = spawn([&] { admission.enter().value(); });
    std::this_thread::sleep_for(20ms);
    may_steal = true;
    hold_until([&] { return admission.stats().admitted == 1; });
  };
  runtime().spawn({.worker = 0}, spawn_and_hold).join();
  EXPECT_GE(admission.stats().time_queued, 19ms);
}

TEST_P(Admitting, SoAreRequestsThatQueueForABackEnd) {
  Admission admission;
  Semaphore back_end{2};
  run([&] {
    crowd_until_refused(admission, &AdmissionStats::too_many, [&] {
      if (!back_end.acquire()) return;
      this_fiber::sleep_for(1ms);
      back_end.release();
    });
    expect_recovery(admission);
  });
}

TEST_P(Admitting, BackgroundWorkIsNoQueueForOtherPriorities) {
  Admission admission;
  std::atomic<bool> is_over = false;
  run([&] {
    Scope batch;
    for (int i = 0; i < 100; ++i) {
      batch.spawn({.priority = Priority::background}, [&] {
        for (; !is_over; this_fiber::yield()) compute_for(500us);
      });
    }
    for (int i = 0; i < 400; ++i, this_fiber::sleep_for(100us)) EXPECT_TRUE(admission.enter());
    is_over = true;
  });
  EXPECT_EQ(admission.stats().refused, 0U);
}

TEST_P(Admitting, ARequestPastItsDeadlineIsRefusedAndShownInTheMetrics) {
  Admission admission{{.name = "a\"b"}};
  const auto held = admission.enter();
  run([&] {
    const Deadline passed{0s};
    EXPECT_EQ(admission.enter(Priority::high).error(), std::errc::resource_unavailable_try_again);
  });
  const std::string text = runtime().prometheus_text();
  EXPECT_THAT(text,
              HasSubstr(R"(hearth_admission_refused_total{service="a\"b",cause="too_late"} 1)"));
  EXPECT_THAT(text, HasSubstr(R"(hearth_admission_in_flight{service="a\"b"} 1)"));
  EXPECT_THAT(text, HasSubstr("hearth_admission_queueing_delay_seconds{"));
}

TEST_P(Admitting, ATicketEndsOnceWhereverItIsMoved) {
  Admission admission;
  Admission::Ticket first = admission.enter().value();
  Admission::Ticket second = admission.enter().value();
  EXPECT_EQ(admission.stats().in_flight, 2U);
  first = std::move(second);
  EXPECT_EQ(admission.stats().in_flight, 1U);
  run([&] { const Admission::Ticket ending = std::move(first); });
  EXPECT_EQ(admission.stats().in_flight, 0U);
  EXPECT_EQ(admission.stats().admitted, 2U);
}

TEST(AdmissionClocks, OverloadInVirtualTimeIsForgottenInTheNextRuntime) {
  Admission admission;
  Runtime{{.virtual_time = VirtualTime{}}}.run([&] {
    this_fiber::sleep_for(1h);
    Scope requests;
    while (admission.stats().too_many == 0) {
      requests.spawn([&] { ask(admission, [] { this_fiber::sleep_for(1s); }); });
      this_fiber::sleep_for(1ms);
    }
    requests.join();
  });
  EXPECT_FALSE(admission.stats().is_overloaded);
  std::vector<Admission::Ticket> held;
  held.reserve(100);
  for (int i = 0; i < 100; ++i) held.push_back(admission.enter().value());
}

TEST(AdmissionNames, AnEmptyOneIsRefused) {
  EXPECT_THAT(message_of<std::invalid_argument>([] { return Admission{{.name = ""}}.stats(); }),
              HasSubstr("AdmissionOptions::name has 0 bytes"));
}

}  // namespace
}  // namespace hearth::test
