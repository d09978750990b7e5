// Most of a fiber belongs to whoever holds it, so the census holds each in turn. It borrows a
// parked one from its wait, and takes a queued one as a thief would, and then gives it back. Only a
// running one is read by its own worker.
#include "inspect/census.hpp"

#include <limits>
#include <map>
#include <memory>
#include <thread>

#include "fiber/cancel.hpp"
#include "inspect/awaited.hpp"
#include "inspect/sample.hpp"

namespace hearth::detail {
namespace {

using FiberState = FiberInfo::State;

std::string awaited_by(const Fiber& fiber) {
  if (fiber.in_blocking_call) return "a blocking() call";
  const std::string words = awaited_in_words[index(fiber.awaiting)];
  return words.ends_with(' ') ? words + std::to_string(fiber.descriptor) : words;
}

// Calls `action` when the block ends, however it does.
template <class Action>
auto at_exit(Fiber& fiber, Action action) {
  return std::unique_ptr<Fiber, Action>{&fiber, action};
}

// A fiber and those that it is running as calls. Each one's lock keeps the next alive, so they are
// unlocked innermost first.
class LockedChain {
 public:
  LockedChain() = default;
  LockedChain(const LockedChain&) = delete;
  LockedChain& operator=(const LockedChain&) = delete;
  ~LockedChain() {
    while (!locks_.empty()) locks_.pop_back();
  }

  void extend(Fiber& fiber) { locks_.emplace_back(fiber.lock); }

 private:
  std::vector<std::unique_lock<SpinLock>> locks_;
};

class Census {
 public:
  explicit Census(Scheduler& scheduler) : scheduler_{scheduler} {}

  void sample(WorkerId worker) {
    std::unique_ptr<Sample> taken = take_sample(scheduler_, worker);
    if (const std::uint64_t id = taken->fiber; id != 0) running_[id] = std::move(taken);
  }

  // Those that have not been counted yet.
  void count_started(WorkerId worker) {
    Registry& registry = scheduler_.resources(worker).registry;
    registry.walk(
        registry.wait_for_turn(),
        [&](Fiber& root) {
          LockedChain chain;
          for (Fiber* fiber = &root; fiber != nullptr;) {
            chain.extend(*fiber);
            const Instant calling_since = fiber->calling_since.load(std::memory_order_relaxed);
            if (!is_counted(*fiber)) count_locked(*fiber, calling_since);
            fiber = calling_since != never ? fiber->callee : nullptr;  // or that one has ended
          }
          return Registry::Step::next;
        },
        [] {});
  }

  // These go back through the inbox, in the order that they had.
  void count_queued(WorkerId worker) {
    Remote& remote = scheduler_.remote(worker);
    Inbox<Fiber> taken;
    const auto keep = [&](Fiber& fiber) {
      taken.push(fiber, never);
      return true;
    };
    if (const auto next = remote.next.peek(); next && remote.next.try_take(next->item))
      keep(*next->item);
    for (RunQueue<Fiber>& queue : remote.queues) {
      queue.offer_to(
          std::numeric_limits<std::size_t>::max(),
          [](const policy::Offer& /*offer*/) { return true; }, keep);
    }
    remote.inbox.drain(keep);
    std::exception_ptr failure;  // none may be dropped on the way out
    taken.drain([&](Fiber& fiber) {
      try {
        const std::lock_guard lock{fiber.lock};
        describe_held(fiber, FiberState::runnable, fiber.due);
      } catch (const std::bad_alloc&) {
        failure = std::current_exception();
      }
      scheduler_.shared.send(worker, fiber, {});
    });
    if (failure) std::rethrow_exception(failure);
  }

  [[nodiscard]] std::size_t size() const noexcept { return found_.size(); }

  std::vector<FiberInfo> finish() {
    std::vector<FiberInfo> all;
    all.reserve(found_.size());
    for (auto& [id, info] : found_) all.push_back(std::move(info));
    return all;
  }

 private:
  [[nodiscard]] Instant now() const noexcept { return scheduler_.config().clock.read(); }

  // share_out() alone leaves an entry with no size.
  [[nodiscard]] bool is_counted(const Fiber& fiber) const {
    const auto entry = found_.find(fiber.id);
    return entry != found_.end() && entry->second.stack_size != 0;
  }

  FiberInfo& entry_for(const Fiber& fiber) {
    FiberInfo& info = found_[fiber.id];
    info.id = fiber.id;
    info.name = fiber.extras ? fiber.extras->name() : "";
    info.stack_size = bytes_of(fiber.stack_class);
    return info;
  }

  void count_locked(Fiber& fiber, Instant calling_since) {
    if (const auto running = running_.find(fiber.id); running != running_.end()) {
      found_[fiber.id] = running->second->info();
      entry_for(fiber);  // for the name, which a sample may lack
      return share_out(fiber, running->second->frames);
    }
    FiberInfo& info = entry_for(fiber);
    if (const auto loan = fiber.word.borrow()) {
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
    info.worker = index(scheduler_.remote(fiber.record.last).number.get());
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

  Scheduler& scheduler_;
  std::unique_ptr<Frames> frames_ = std::make_unique<Frames>();
  std::map<std::uint64_t, std::unique_ptr<Sample>> running_;
  std::map<std::uint64_t, FiberInfo> found_;
};

}  // namespace

std::vector<FiberInfo> take_census(Scheduler& scheduler) {
  using namespace std::chrono_literals;
  const auto inspection = begin_inspection();  // which a suspended fiber may hold
  const CallsInPlace in_place;
  Census census{scheduler};
  const auto on_each_worker = [&](void (Census::*step)(WorkerId)) {
    for (const WorkerId id : scheduler.shared.built_seats()) (census.*step)(id);
  };
  const std::uint64_t spawned = scheduler.total(Count::spawned);
  on_each_worker(&Census::sample);
  on_each_worker(&Census::count_started);
  // A new fiber may start after the registries are read, or be in a worker's hands between two
  // queues.
  for (const Instant limit = os::now() + 1s;; os::nap(100us)) {
    on_each_worker(&Census::count_queued);
    on_each_worker(&Census::count_started);
    if (census.size() + scheduler.total(Count::finished) >= spawned || os::now() >= limit) break;
  }
  return census.finish();
}

}  // namespace hearth::detail
