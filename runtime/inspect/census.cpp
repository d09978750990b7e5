// Most of a fiber belongs to whoever holds it, so the census holds each in turn. It borrows a
// parked one from its wait, and takes a queued one as a thief would, and then gives it back. Only a
// running one is read by its own worker.
#include "inspect/census.hpp"

#include <array>
#include <limits>
#include <map>
#include <memory>

#include "fiber/cancel.hpp"
#include "inspect/sample.hpp"

namespace hearth::detail {
namespace {

using FiberState = FiberInfo::State;

std::string awaited_by(const Fiber& fiber) {
  constexpr std::array words{"a timer",
                             "room in a Channel",
                             "a value from a Channel",
                             "a select",
                             "a Mutex",
                             "a SharedMutex",
                             "a ConditionVariable",
                             "a Semaphore",
                             "an Event, a WaitGroup or a Future",
                             "a Task",
                             "a Scope's children",
                             "room in a Scope",
                             "input on descriptor ",
                             "room on descriptor ",
                             "another call on the same descriptor",
                             "the kernel to end a call",
                             "a file"};
  static_assert(words.size() == index(Awaiting::file) + 1);
  if (fiber.in_blocking_call) return "a blocking() call";
  const bool is_io = fiber.awaiting == Awaiting::read || fiber.awaiting == Awaiting::write;
  return words[index(fiber.awaiting)] + (is_io ? std::to_string(fiber.descriptor) : "");
}

// Calls `action` when the block ends, however it does.
template <class Action>
auto at_exit(Fiber& fiber, Action action) {
  return std::unique_ptr<Fiber, Action>{&fiber, action};
}

class Census {
 public:
  explicit Census(Scheduler& scheduler) : scheduler_{scheduler} {}

  void sample(WorkerId worker) {
    auto taken = std::make_unique<Sample>();
    take_sample(scheduler_, worker, *taken);
    if (taken->fiber != 0) {
      const std::uint64_t id = taken->fiber;
      running_[id] = {worker, std::move(taken)};
    }
  }

  void count_started(bool only_running) {
    for (unsigned w = 0; w < scheduler_.topology().workers(); ++w) {
      scheduler_.station(static_cast<WorkerId>(w)).registry.for_each([&](Fiber& root) {
        // Each lock keeps the next callee alive.
        std::vector<std::unique_lock<SpinLock>> locks;
        for (Fiber* fiber = &root; fiber != nullptr; fiber = fiber->callee) {
          locks.emplace_back(fiber->lock);
          if (!only_running || running_.contains(fiber->id)) count_locked(*fiber);
        }
      });
    }
  }

  // These go back through the inbox, in the order that they had.
  void count_queued(WorkerId worker) {
    Station& station = scheduler_.station(worker);
    Inbox<Fiber> taken;
    const auto keep = [&](Fiber& fiber) {
      taken.push(fiber, never);
      return true;
    };
    if (const auto next = station.next.peek(); next && station.next.try_take(next->item))
      keep(*next->item);
    for (RunQueue<Fiber>& queue : station.queues) {
      queue.offer_to(
          std::numeric_limits<std::size_t>::max(),
          [](const policy::Offer& /*offer*/) { return true; }, keep);
    }
    station.inbox.drain(keep);
    std::exception_ptr failure;  // none may be dropped on the way out
    taken.drain([&](Fiber& fiber) {
      try {
        const std::lock_guard lock{fiber.lock};
        describe_held(fiber, FiberState::runnable, fiber.due);
      } catch (const std::bad_alloc&) {
        failure = std::current_exception();
      }
      scheduler_.send(worker, fiber, {});
    });
    if (failure) std::rethrow_exception(failure);
  }

  std::vector<FiberInfo> finish() {
    std::vector<FiberInfo> all;
    all.reserve(found_.size());
    for (auto& [id, info] : found_) all.push_back(std::move(info));
    return all;
  }

 private:
  struct Running {
    WorkerId worker;
    std::unique_ptr<Sample> sample;
  };

  [[nodiscard]] Instant now() const noexcept { return scheduler_.config().clock.read(); }

  FiberInfo& entry_for(const Fiber& fiber) {
    FiberInfo& info = found_[fiber.id];
    info.id = fiber.id;
    info.name = fiber.belongings ? fiber.belongings->name() : "";
    info.stack_size = bytes_of(fiber.stack_class);
    return info;
  }

  void count_locked(Fiber& fiber) {
    FiberInfo& info = entry_for(fiber);
    const Instant calling_since = fiber.calling_since.load(std::memory_order_relaxed);
    if (const auto running = running_.find(fiber.id); running != running_.end()) {
      const auto& [worker, sample] = running->second;
      info = {info.id,       info.name,       FiberState::running, {}, sample->held_for,
              index(worker), info.stack_size, sample->stats,       {}};
      share_out(fiber, sample->frames);
    } else if (const auto loan = fiber.word.borrow()) {
      const auto give_back = at_exit(fiber, [loan = *loan](Fiber* borrowed) {
        if (!borrowed->word.park(loan.ticket, loan.interruptible)) resume(*borrowed);
      });
      describe_held(fiber, FiberState::waiting, fiber.stopped_at).waits_for = awaited_by(fiber);
    } else if (calling_since != never) {
      info.state = FiberState::waiting;
      info.waits_for = fiber.callee != nullptr ? "fiber " + std::to_string(fiber.callee->id)
                                               : "a Scope's children";
      info.duration = now() - calling_since;
    }
  }

  FiberInfo& describe_held(const Fiber& fiber, FiberState state, Instant since) {
    FiberInfo& info = entry_for(fiber);
    info.state = state;
    info.waits_for.clear();
    info.duration = std::max(now() - since, Duration::zero());
    info.worker = index(fiber.record.last);
    info.stats = fiber.stats();
    frames_->capture(fiber);
    share_out(fiber, *frames_);
    return info;
  }

  // A caller cannot end, or get its stack back, before its callee has. It may not be listed yet.
  void share_out(const Fiber& innermost, const Frames& frames) {
    for (const Fiber* fiber = &innermost; fiber != nullptr && fiber->stack != nullptr;
         fiber = fiber->caller) {
      std::vector<const void*> own = frames.on(*fiber->stack);
      if (own.empty()) return;
      found_[fiber->id].id = fiber->id;
      found_[fiber->id].stack = std::move(own);
    }
  }

  std::unique_lock<std::mutex> inspection_ = begin_inspection();
  Scheduler& scheduler_;
  std::unique_ptr<Frames> frames_ = std::make_unique<Frames>();
  std::map<std::uint64_t, Running> running_;
  std::map<std::uint64_t, FiberInfo> found_;
};

}  // namespace

std::vector<FiberInfo> take_census(Scheduler& scheduler) {
  Census census{scheduler};
  const unsigned workers = scheduler.topology().workers();
  for (unsigned w = 0; w < workers; ++w) census.sample(static_cast<WorkerId>(w));
  census.count_started(false);
  for (unsigned w = 0; w < workers; ++w) census.count_queued(static_cast<WorkerId>(w));
  return census.finish();
}

std::optional<FiberInfo> describe_running(Scheduler& scheduler, WorkerId worker) {
  Census census{scheduler};
  census.sample(worker);
  census.count_started(true);
  for (FiberInfo& info : census.finish()) {
    if (info.state == FiberState::running) return std::move(info);
  }
  return std::nullopt;
}

}  // namespace hearth::detail
