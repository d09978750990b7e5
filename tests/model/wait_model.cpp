// A wait against all that can end it, and the takeover of a stuck worker's timers and I/O.
#include "core/timers.hpp"
#include "fiber/cancel.hpp"
#include "io/backend/edges.hpp"
#include "model/expect.hpp"

namespace hearth::detail {
namespace {

// The thread that plays a fiber goes on once somebody has resumed it.
struct Sleeping : Fiber {
  Waiter waiter() {
    Waiter made{Unarmed{}};
    made.context = this;
    made.ticket = word.ticket();
    return made;
  }

  void park(Ticket ticket, bool interruptible) {
    context.use() = 1;
    if (!word.park(ticket, interruptible)) resume(*this);
    model::await([this] { return resumed.peek(); });
    resumed.exchange(false, std::memory_order_acquire);
  }

  model::Plain context;
  Atomic<bool> resumed{false};
};

}  // namespace

void resume(Context& context) noexcept {
  auto& fiber = static_cast<Sleeping&>(context);
  model::require(std::exchange(fiber.context.use(), 0) == 1,
                 "it was resumed twice, or while running");
  fiber.resumed.store(true, std::memory_order_release);
}

std::errc block(Awaiting /*what*/, Waiter& waiter, Interrupt /*interrupt*/,
                Instant /*until*/) noexcept {
  static_cast<Sleeping*>(waiter.context)->park(waiter.ticket, true);
  return waiter.notified ? no_error : std::errc::operation_canceled;
}

void SpinLock::lock_contended() noexcept {
  do {
    model::await([this] { return !held_.peek(); });
  } while (held_.exchange(true, std::memory_order_acquire));
}

void SpinLock::unlock_and_wake() noexcept { held_.store(false, std::memory_order_release); }

namespace {

using Timers = core::Timers<Fiber>;
using Timer = core::Timer<Fiber>;

constexpr Instant due{Duration{1}};

void fire(Timers& timers) {
  timers.fire(due, [](Fiber& fiber, Instant /*due*/) { resume(fiber); });
}

// Hands over a value, as a channel does.
bool notify(Waiter& waiter, model::Plain& value) {
  Wakeup wakeup;
  if (!wakeup.claim(waiter)) return false;
  value.use() = 1;
  return true;
}

TEST(WaitModel, OfAWakeATimeoutAndACancellationExactlyOneWins) {
  for (const bool cancel_first : {false, true}) {
    model::expect_sound({.preemptions = 3}, [=] {
      Sleeping fiber;
      Waiter waiter = fiber.waiter();
      Timer timer{fiber, waiter.ticket, {due, {}}};
      Timers timers;
      timers.add(timer);
      model::Plain value;
      bool delivered = false;
      int received = 0;
      model::in_parallel({[&] {
                            fiber.park(waiter.ticket, true);
                            if (!timer.fired) timers.remove(timer);
                            model::require(!(waiter.notified && timer.fired), "two ended the wait");
                            if (waiter.notified) received = value.use();
                          },
                          [&] { delivered = notify(waiter, value); },
                          [&] {
                            if (cancel_first) cancel(fiber);
                            fire(timers);
                          }});
      model::require(received == (delivered ? 1 : 0), "a value was lost");
      model::require(!fiber.resumed.peek() && fiber.word.is_cancelled() == cancel_first,
                     "something is left over");
    });
  }
}

TEST(WaitModel, ALateClaimDoesNotEndTheNextWait) {
  model::expect_sound({.preemptions = 3, .stale_loads = 2}, [] {
    Sleeping fiber;
    Waiter first = fiber.waiter();
    Waiter second{Unarmed{}};
    Atomic<bool> published{false};
    model::Plain value;
    model::in_parallel({[&] {
                          fiber.park(first.ticket, true);
                          second = fiber.waiter();
                          published.store(true, std::memory_order_release);
                          fiber.park(second.ticket, false);
                          model::require(second.notified,
                                         "the second wait was ended for the first");
                        },
                        [&] { notify(first, value); },
                        [&] {
                          cancel(fiber);
                          model::await([&] { return published.peek(); });
                          published.exchange(false, std::memory_order_acquire);
                          Wakeup{}.claim(second);
                        }});
  });
}

TEST(WaitModel, ADumpThatBorrowsAFiberLosesNoWakeOrCancellation) {
  for (const bool by_cancel : {false, true}) {
    model::expect_sound({.preemptions = 4}, [=] {
      Sleeping fiber;
      Waiter waiter = fiber.waiter();
      model::Plain value;
      model::in_parallel(
          {[&] { fiber.park(waiter.ticket, true); },
           [&] { by_cancel ? cancel(fiber) : static_cast<void>(notify(waiter, value)); },
           [&] {
             const auto loan = fiber.word.borrow();
             if (!loan) return;
             model::require(fiber.context.use() == 1, "it runs while it is borrowed");
             if (!fiber.word.park(loan->ticket, loan->interruptible)) resume(fiber);
           }});
    });
  }
}

TEST(TakeoverModel, EachTimerFiresOnceThoughTheOwnerAndAHelperBothTry) {
  model::expect_sound({}, [] {
    std::array<Sleeping, 2> fibers;
    Timer first{fibers[0], fibers[0].word.ticket(), {due, {}}};
    Timer second{fibers[1], fibers[1].word.ticket(), {due, {}}};
    Timers timers;
    timers.add(first);
    timers.add(second);
    fibers[1].context.use() = 1;
    fibers[1].word.park(second.ticket, true);
    model::in_parallel({[&] { fibers[0].park(first.ticket, true); }, [&] { fire(timers); },
                        [&] { fire(timers); }});
    model::require(first.fired && second.fired && fibers[1].resumed.peek(), "a timer was lost");
  });
}

bool await_input(Edges& edges, Sleeping& fiber) {
  IoWait wait{fiber.waiter()};
  return edges.await(Direction::read, wait) == no_error;
}

void raise_input(Edges& edges) {
  if (IoWait* wait = edges.raise(Direction::read, EPOLLIN).wait) wake(*wait);
}

TEST(EdgesModel, AnEdgeThatRacesACancellationIsDeliveredOrKeptForTheNextReader) {
  model::expect_sound({.preemptions = 3}, [] {
    Edges edges;
    Sleeping first;
    Sleeping next;
    model::in_parallel({[&] {
                          if (!await_input(edges, first)) await_input(edges, next);
                        },
                        [&] { raise_input(edges); }, [&] { cancel(first); }});
  });
}

TEST(EdgesModel, AWaitEndsOnceThoughACloseRacesAnEdge) {
  model::expect_sound({.preemptions = 3}, [] {
    Edges edges;
    Sleeping fiber;
    model::in_parallel({[&] {
                          await_input(edges, fiber);
                          await_input(edges, fiber);
                        },
                        [&] { raise_input(edges); },
                        [&] {
                          Wakeups wakeups;
                          edges.close(wakeups);
                        }});
  });
}

}  // namespace
}  // namespace hearth::detail
