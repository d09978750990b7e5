// A thread's passage between its kernel thread and its fiber. Each function of Commuter makes the
// calls that FiberThread's of the same name makes, in their order. The kernel is played by hand.
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "lockfree/passage.hpp"
#include "lockfree/wait_word.hpp"
#include "model/expect.hpp"

namespace hearth::detail {
namespace {

// What the thread does on a worker. Only a signal ends the last two.
enum class Activity : std::uint8_t { calls_kernel, waits, computes };

enum class Stage : std::uint8_t {
  on_kernel_thread,
  leaving,
  asleep,
  waiting,
  running,
  coming_back
};

enum class Slip : std::uint8_t {
  none,
  forgives_after_looking,
  rings_before_recalling,
  saves_after_sending_back,
  resigns_regardless,
  leaves_with_a_signal,
  handles_while_away,
  departs_in_silence,
};

class Commuter {
 public:
  explicit Commuter(Slip slip = Slip::none) : slip_{slip} {}

  // --- The three threads ---

  // One stay that ends by itself, and then `activity` until a signal has been handled.
  void live(std::optional<Activity> activity) {
    model::await([this] { return has_opened_; });
    trap(Activity::calls_kernel);
    if (!activity) trap(Activity::calls_kernel);
    while (activity && handled_ == 0) trap(*activity);
    has_departed_.store(true);
    if (slip_ != Slip::departs_in_silence) ring();
  }

  void run_as_fiber() {
    hang_bell(word_.get());
    passage_.open();
    has_opened_ = true;
    for (;;) {
      if (slip_ != Slip::forgives_after_looking) word_->forgive();
      if (passage_.is_away()) {
        host();
      } else if (!has_departed_.load() && is_host_.load(std::memory_order_relaxed)) {
        if (slip_ == Slip::forgives_after_looking) word_->forgive();
        block();
      } else if (passage_.resign() || slip_ == Slip::resigns_regardless) {
        break;
      }
    }
    hang_bell(nullptr);
    word_.reset();  // so that a later ring shows
  }

  // Returns where it found the thread.
  Stage signal() {
    is_pending_.store(true, std::memory_order_relaxed);
    return stage_;
  }

  // As a Runtime's destructor does, which cancels every fiber.
  void end_runtime() {
    is_host_.store(false, std::memory_order_relaxed);
    ring();
  }

  void require_settled(int signals) {
    model::require(handled_ == signals && !is_pending_.peek(), "a signal was not handled once");
    model::require(!passage_.is_hosted() && !resumed_.peek(), "something is left over");
  }

 private:
  // --- On its kernel thread ---

  void trap(Activity activity) {
    activity_ = activity;
    bool has_waited = false;
    if (passage_.is_hosted()) has_waited = leave();
    if (activity != Activity::calls_kernel && !has_waited)
      model::await([this] { return own_deferral_ || is_pending_.peek(); });
    take_signal(own_deferral_);
    if (std::exchange(own_deferral_, false)) handle();
  }

  bool leave() {
    take_signal(own_deferral_);
    if (own_deferral_ && slip_ != Slip::leaves_with_a_signal) return false;
    stage_ = Stage::leaving;
    const int saved = ++context_.use();
    is_here_ = false;
    const bool has_left = passage_.leave();
    if (has_left) sleep();

    model::require(!std::exchange(is_here_, true) && !is_there_, "the code is in two places");
    model::require(context_.use() == saved + (has_left ? 1 : 0), "it resumed an old context");
    take_signal(deferral_);
    own_deferral_ |= std::exchange(deferral_, false);
    stage_ = Stage::on_kernel_thread;
    return has_left && own_deferral_;
  }

  void sleep() {
    ring();
    if (stage_ == Stage::leaving) stage_ = Stage::asleep;
    while (passage_.is_away() && !deferral_) {
      futex_wait();
      take_signal(deferral_);
      if (slip_ == Slip::handles_while_away && std::exchange(deferral_, false)) handle();
    }
    if (!passage_.is_away()) return;
    if (slip_ == Slip::rings_before_recalling) ring();
    passage_.recall();
    if (slip_ != Slip::rings_before_recalling) ring();
    is_poking_ = true;
    while (passage_.is_away()) futex_wait();
    is_poking_ = false;
  }

  void futex_wait() {
    using Place = Passage::Place;
    if (static_cast<const Atomic<Place>*>(passage_.word())->peek() != Place::away) return;
    model::await(
        [this, seen = wakes_.peek()] { return wakes_.peek() != seen || is_pending_.peek(); });
  }

  void take_signal(bool& deferral) {
    deferral |= is_pending_.exchange(false, std::memory_order_relaxed);
  }

  void handle() {
    model::require(is_here_ && !is_there_, "a handler ran while the thread was away");
    context_.use();
    ++handled_;
  }

  void ring() {
    bool was_parked = false;
    {
      const std::lock_guard lock{bell_lock_};
      was_parked = bell_ != nullptr && bell_->cancel();
    }
    if (was_parked) model::require(!resumed_.exchange(true), "the fiber was resumed twice");
  }

  // --- On a worker ---

  void hang_bell(WaitWord* bell) {
    const std::lock_guard lock{bell_lock_};
    bell_ = bell;
  }

  void block() {
    if (!word_->park(word_->ticket(), true)) return;
    model::await([this] { return resumed_.peek(); });
    resumed_.exchange(false, std::memory_order_acquire);
  }

  void host() {
    model::require(!is_here_ && !std::exchange(is_there_, true), "the code is in two places");
    context_.use();
    stage_ = Stage::running;
    if (activity_ == Activity::computes) model::await([this] { return is_poking_; });
    if (activity_ == Activity::waits) serve_call();
    stage_ = Stage::coming_back;
    is_there_ = false;
    if (slip_ != Slip::saves_after_sending_back) ++context_.use();
    passage_.send_back();
    wakes_.fetch_add(1, std::memory_order_relaxed);
    if (slip_ == Slip::saves_after_sending_back) ++context_.use();
  }

  void serve_call() {
    stage_ = Stage::waiting;
    while (!passage_.is_recalled() && is_host_.load(std::memory_order_relaxed)) {
      block();
      word_->forgive();
    }
  }

  const Slip slip_;

  // As in FiberThread.
  Passage passage_;
  std::unique_ptr<WaitWord> word_ = std::make_unique<WaitWord>();
  SpinLock bell_lock_;
  WaitWord* bell_ = nullptr;
  model::Plain context_;  // counts the times that it was saved
  Atomic<bool> has_departed_{false};
  Atomic<bool> is_host_{true};
  bool deferral_ = false;
  bool own_deferral_ = false;  // the Caller's

  // The kernel and the scheduler. The kernel orders no memory here.
  Atomic<bool> is_pending_{false};
  Atomic<unsigned> wakes_{0};
  Atomic<bool> resumed_{false};
  bool is_poking_ = false;  // again and again, so that one poke finds the thread's own code

  // The model's own.
  Activity activity_{};
  Stage stage_ = Stage::on_kernel_thread;
  bool has_opened_ = false;
  bool is_here_ = true;
  bool is_there_ = false;
  int handled_ = 0;
};

Stage signal_a_commuter(Activity activity, Slip slip) {
  Commuter thread{slip};
  Stage found{};
  model::in_parallel({[&] { thread.live(activity); }, [&] { thread.run_as_fiber(); },
                      [&] { found = thread.signal(); }});
  thread.require_settled(1);
  return found;
}

void end_a_commuters_runtime(Slip slip) {
  Commuter thread{slip};
  model::in_parallel({[&] { thread.live(std::nullopt); }, [&] { thread.run_as_fiber(); },
                      [&] { thread.end_runtime(); }});
  thread.require_settled(0);
}

std::string failure_of_signalling(Slip slip, const model::Bounds& bounds = {}) {
  return model::explore(bounds, [=] { signal_a_commuter(Activity::waits, slip); }).failure;
}

TEST(PassageModel, ASignalAtAnyStepIsHandledOnceAndOnItsKernelThread) {
  std::set<Stage> found;
  for (const Activity activity : {Activity::waits, Activity::computes})
    model::expect_sound({}, [&] { found.insert(signal_a_commuter(activity, Slip::none)); });
  EXPECT_EQ(found, (std::set{Stage::on_kernel_thread, Stage::leaving, Stage::asleep, Stage::waiting,
                             Stage::running, Stage::coming_back}));
}

TEST(PassageModel, NoRingIsLostThoughTheFiberResignsAndTheThreadExits) {
  model::expect_sound({}, [] { end_a_commuters_runtime(Slip::none); });
}

TEST(PassageModel, ASignalMayRaceTheEndOfTheRuntime) {
  for (const bool ends_first : {false, true}) {
    model::expect_sound({}, [=] {
      Commuter thread;
      model::in_parallel({[&] { thread.live(Activity::waits); }, [&] { thread.run_as_fiber(); },
                          [&] {
                            if (ends_first) thread.end_runtime();
                            thread.signal();
                            if (!ends_first) thread.end_runtime();
                          }});
      thread.require_settled(1);
    });
  }
}

TEST(PlantedFault, ARingOrASignalThatIsDroppedStrandsAThreadOrItsFiber) {
  for (const Slip slip : {Slip::forgives_after_looking, Slip::rings_before_recalling,
                          Slip::leaves_with_a_signal, Slip::departs_in_silence}) {
    EXPECT_EQ(failure_of_signalling(slip), "a thread waits for ever") << static_cast<int>(slip);
  }
}

TEST(PlantedFault, AFiberThatResignsRegardlessStrandsItsThread) {
  EXPECT_EQ(model::explore({}, [] { end_a_commuters_runtime(Slip::resigns_regardless); }).failure,
            "a thread waits for ever");
}

TEST(PlantedFault, AHandlerThatIsNotDeferredRunsBesideItsThread) {
  EXPECT_EQ(failure_of_signalling(Slip::handles_while_away),
            "a handler ran while the thread was away");
}

TEST(PlantedFault, AContextThatIsSavedLateOrNotReleasedIsRacedFor) {
  EXPECT_EQ(failure_of_signalling(Slip::saves_after_sending_back), "a data race");
  EXPECT_EQ(failure_of_signalling(Slip::none, {.drop_release = true}), "a data race");
}

}  // namespace
}  // namespace hearth::detail
