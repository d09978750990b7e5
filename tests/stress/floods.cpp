// Hundreds of fibers on one primitive, some of them pinned to workers whose threads are blocked.
#include <atomic>
#include <memory>
#include <shared_mutex>

#include "stress/scenario.hpp"

namespace stress {
namespace {

// Each has a use(), of which any number may run at once, and a check that it counted them all.

struct OnMutex {
  void use(Dice& dice) {
    std::unique_lock lock{mutex, std::defer_lock};
    for (std::size_t tries = dice.one_in(8) ? 200 : 0; tries > 0 && !lock.try_lock();) --tries;
    if (!lock && !lock.try_lock_for(dice.moment() * 20)) lock.lock();
    ++uses;
    if (dice.one_in(8)) dawdle(dice);
  }

  hearth::Mutex mutex;
  std::size_t uses = 0;
};

struct OnSharedMutex {
  void use(Dice& dice) {
    if (dice.one_in(20)) {
      std::unique_lock lock{mutex, dice.moment()};
      if (!lock) lock.lock();
      is_torn = true;
      dawdle(dice);
      is_torn = false;
    }
    std::shared_lock lock{mutex, dice.moment() * 20};
    if (!lock) lock.lock();
    dawdle(dice);
    require(!is_torn, "a reader was let in beside a writer");
    ++uses;
  }

  hearth::SharedMutex mutex;
  bool is_torn = false;
  std::atomic<std::size_t> uses{0};
};

struct OnSemaphore {
  void use(Dice& dice) {
    if (!permit.acquire_for(dice.moment())) permit.acquire().value();
    ++uses;
    permit.release();
  }

  hearth::Semaphore permit{1};
  std::size_t uses = 0;
};

// Its buffer grows past what it always keeps, and shrinks again.
struct OnChannel {
  using Bulky = std::array<std::size_t, 256>;

  void use(Dice& dice) {
    const std::size_t count = 1 + dice.below(4);
    for (std::size_t i = 0; i < count; ++i) despite_faults([&] { return channel.send(Bulky{1}); });
    dawdle(dice);
    std::size_t sum = 0;
    for (std::size_t i = 0; i < count; ++i) sum += channel.recv().value().front();
    uses += sum == count ? 1 : 0;
  }

  hearth::Channel<Bulky> channel{hearth::unbounded};
  std::atomic<std::size_t> uses{0};
};

// Each condition is destroyed as soon as it has been notified, while deadlines end its waits.
struct OnCondition {
  void use(Dice& dice) {
    std::unique_lock lock{mutex};
    if (dice.one_in(10)) {
      condition->notify_all();
      condition = despite_faults([] { return std::make_unique<hearth::ConditionVariable>(); });
    }
    const hearth::Deadline limit{dice.moment()};
    static_cast<void>(condition->wait(lock));
    ++uses;
  }

  hearth::Mutex mutex;
  std::unique_ptr<hearth::ConditionVariable> condition =
      std::make_unique<hearth::ConditionVariable>();
  std::size_t uses = 0;
};

template <class Subject>
std::uint64_t flood(hearth::Runtime& runtime, Dice& dice) {
  const std::size_t users = 2 + dice.below(dice.one_in(8) ? 600 : 60);
  const std::size_t turns = 1 + dice.below(8);
  const std::size_t blockers_odds = dice.one_in(3) ? users / 2 : SIZE_MAX;
  Subject subject;
  hearth::Event gate;
  const auto user = [&](Dice& own) {
    gate.wait().value();
    for (std::size_t turn = 0; turn < turns; ++turn) subject.use(own);
    if (own.one_in(blockers_odds)) std::this_thread::sleep_for(std::chrono::milliseconds{8});
  };
  Crew crew{runtime, dice};
  for (std::size_t i = 0; i < users; ++i) i < 8 ? crew.add(user) : crew.add_fiber(user);
  gate.set();
  crew.join();
  require(subject.uses == users * turns, "a use of a flooded primitive was lost");
  return users * turns;
}

}  // namespace

std::uint64_t flood_a_primitive(hearth::Runtime& runtime, Dice dice) {
  constexpr std::array floods{flood<OnMutex>, flood<OnSharedMutex>, flood<OnSemaphore>,
                              flood<OnChannel>, flood<OnCondition>};
  return floods.at(dice.below(floods.size()))(runtime, dice);
}

}  // namespace stress
