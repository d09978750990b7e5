#include "sync/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "os/thread.hpp"
#include "sched/inheritance.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

constexpr std::chrono::seconds idle_limit{2};
constexpr unsigned default_limit = 64;
constexpr unsigned most_threads = 1024;  // to which calls that wait may stretch the default limit

using Activity = ThreadPool::Call::Activity;

unsigned left_of(unsigned limit, unsigned used) noexcept { return limit - std::min(used, limit); }

// Whether any call in this one's chain is doing that.
bool chain_has(const ThreadPool::Call& call, Activity activity) noexcept {
  const ThreadPool::Call* each = &call;
  while (each->lender != nullptr) each = each->lender;
  while (each != nullptr && each->activity != activity) each = each->borrower;
  return each != nullptr;
}

// Returns whether any others are left in it.
bool leave_chain(ThreadPool::Call& call) noexcept {
  ThreadPool::Call* lender = std::exchange(call.lender, nullptr);
  ThreadPool::Call* borrower = std::exchange(call.borrower, nullptr);
  if (lender != nullptr) lender->borrower = borrower;
  if (borrower != nullptr) borrower->lender = lender;
  return lender != nullptr || borrower != nullptr;
}

bool may_be_for_a_fiber(Awaiting wait) noexcept {
  return wait != Awaiting::time && wait != Awaiting::read && wait != Awaiting::write &&
         wait != Awaiting::close;
}

}  // namespace

BlockingPools::BlockingPools(std::optional<unsigned> users_limit,
                             const std::function<void()>& settle_thread)
    : pools_{std::make_shared<ThreadPool>(users_limit, settle_thread),
             std::make_shared<ThreadPool>(std::nullopt, settle_thread),
             std::make_shared<ThreadPool>(std::nullopt, settle_thread),
             std::make_shared<ThreadPool>(std::nullopt, settle_thread)} {}

ThreadPool::ThreadPool(std::optional<unsigned> limit, std::function<void()> settle_thread,
                       std::size_t max_queued) noexcept
    : origin_key_{unique_number()},
      root_key_{unique_number()},
      is_strict_{limit.has_value()},
      limit_{limit.value_or(default_limit)},
      max_queued_{max_queued},
      settle_thread_{std::move(settle_thread)} {}

void ThreadPool::trace_descent(Call& call) const {
  Bindings<std::uint64_t>& origins = call.inheritance.origins;
  call.number = unique_number();
  if (const std::uint64_t* origin = find_bound(origins, origin_key_)) call.origin = *origin;
  if (const std::uint64_t* root = find_bound(origins, root_key_)) {
    call.root = *root;
  } else {
    origins = rebind(origins, root_key_, call.number);
  }
  origins = rebind(origins, origin_key_, call.number);
}

// Tells the pool of the waits that its thread makes during one call.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it lives on the stack
class ThreadPool::WaitReporter final : ThreadObserver {
 public:
  WaitReporter(ThreadPool& pool, Call& call) noexcept : pool_{pool}, call_{call} {
    observe_this_thread(this);
  }
  WaitReporter(const WaitReporter&) = delete;
  WaitReporter& operator=(const WaitReporter&) = delete;
  ~WaitReporter() { observe_this_thread(nullptr); }

 private:
  void begin_wait() noexcept override { pool_.pause(call_); }
  void end_wait(bool /*expired*/) noexcept override { pool_.resume(call_); }

  ThreadPool& pool_;
  Call& call_;
};

template <class Test>
ThreadPool::Call* ThreadPool::find_running(Test test) const noexcept {
  Call* call = running_.front();
  while (call != nullptr && !test(*call)) call = Calls::after(*call);
  return call;
}

// Under the default limit, a call that seems to execute may be in a wait that hearth cannot see.
bool ThreadPool::can_lend(const Call& call) const noexcept {
  if (call.descendants.empty() || call.borrower != nullptr) return false;
  if (!is_strict_) return call.activity == Activity::waiting || busy_ < most_threads;
  return !chain_has(call, Activity::executing) && !chain_has(call, Activity::resuming);
}

// For queued calls, which come after those that have begun.
unsigned ThreadPool::free_places() const noexcept {
  if (is_strict_) return left_of(limit_, chains_ + resuming_);
  return std::min(left_of(limit_, busy_ - waiting_), left_of(most_threads, busy_));
}

// A call that is about to take a free place is in the queue, but does not count against its bound.
// Nor does a first descendant, whose ancestor may be about to lend it a place.
bool ThreadPool::has_room_for(const Call& call) const noexcept {
  return queue_.size() < free_places() || queue_.size() - free_places() < max_queued_ ||
         (call.ancestor != nullptr && call.ancestor->descendants.front() == &call);
}

void ThreadPool::find_ancestor(Call& call) noexcept {
  for (const std::uint64_t number : {call.origin, call.root}) {
    if (number == 0) continue;
    call.ancestor = find_running([&](const Call& each) { return each.number == number; });
    if (call.ancestor == nullptr) continue;
    call.ancestor->descendants.push_back(call);
    ++descendants_;
    return;
  }
}

void ThreadPool::leave_ancestor(Call& call) noexcept {
  if (Call* ancestor = std::exchange(call.ancestor, nullptr)) {
    ancestor->descendants.remove(call);
    --descendants_;
  }
}

// A pool of one is for code that must not be entered twice, so its call lends only when it may
// have to.
void ThreadPool::pause(Call& call) noexcept {
  if (limit_ == 1 && !may_be_for_a_fiber(current_context().awaiting)) return;
  const std::lock_guard lock{mutex_};
  call.activity = Activity::waiting;
  ++waiting_;
  place_left_.notify_all();
  static_cast<void>(try_call_thread());
}

// A borrower that waits may be waiting for this call, so the place need not have been given back.
void ThreadPool::resume(Call& call) noexcept {
  std::unique_lock lock{mutex_};
  if (call.activity != Activity::waiting) return;
  --waiting_;
  const auto is_place_in_use = [&] { return chain_has(call, Activity::executing); };
  if (is_strict_ && is_place_in_use()) {
    call.activity = Activity::resuming;
    ++resuming_;
    place_left_.wait(lock, [&] { return !is_place_in_use() || chains_ < limit_; });
    --resuming_;
    if (is_place_in_use() && leave_chain(call)) ++chains_;
  }
  call.activity = Activity::executing;
  static_cast<void>(try_call_thread());
}

// Sees to it that there is a thread for each call that may begin.
void ThreadPool::call_thread() {
  std::size_t startable = free_places();
  for (Call* call = running_.front(); descendants_ != 0 && call != nullptr;
       call = Calls::after(*call)) {
    if (can_lend(*call)) ++startable;
  }
  startable = std::min(startable, queue_.size());
  if (startable == 0) return;
  work_arrived_.notify_one();
  if (threads_.size() < busy_ + startable)
    threads_.emplace_back([self = shared_from_this()] { self->serve(); });
}

// After a failure the threads that exist go on, and the next change or reminder tries again.
std::error_code ThreadPool::try_call_thread() noexcept try {
  call_thread();
  return {};
} catch (const std::system_error& refusal) {
  return refusal.code();
} catch (const std::exception&) {
  return std::make_error_code(std::errc::not_enough_memory);
}

Result<ThreadPool::Prospect> ThreadPool::submit(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock{mutex_};
  Queue entry{call};
  find_ancestor(*call);
  if (!has_room_for(*call)) {
    leave_ancestor(*call);
    ++totals_.refused;
    return std::errc::resource_unavailable_try_again;
  }
  call->position = entry.begin();
  queue_.splice(queue_.end(), entry);
  call->queued_at = Clock::now();
  const std::error_code error = try_call_thread();
  if (!error && queue_.size() <= free_places()) return Prospect::has_a_thread;
  if (!threads_.empty()) return Prospect::waits_its_turn;
  dequeue(*call);
  ++totals_.refused;
  return error;
}

bool ThreadPool::remind(const Call& call) noexcept {
  const std::lock_guard lock{mutex_};
  if (call.state != Call::State::queued) return false;
  static_cast<void>(try_call_thread());
  return true;
}

std::shared_ptr<ThreadPool::Call> ThreadPool::dequeue(Call& call) noexcept {
  leave_ancestor(call);
  std::shared_ptr<Call> owner = std::move(*call.position);
  queue_.erase(call.position);
  totals_.time_queued += Clock::now() - call.queued_at;
  return owner;
}

bool ThreadPool::give_up(Call& call, bool abandonable) noexcept {
  const std::lock_guard lock{mutex_};
  if (call.state == Call::State::queued) {
    dequeue(call);
    ++totals_.withdrawn;
    return true;
  }
  if (call.state != Call::State::running || !abandonable) return false;
  call.state = Call::State::abandoned;
  ++abandoned_;
  return true;
}

// One call's end may let two begin, so this thread passes on the duty to look.
std::shared_ptr<ThreadPool::Call> ThreadPool::begin(Call& call, Call* lender) noexcept {
  std::shared_ptr<Call> owner = dequeue(call);
  call.state = Call::State::running;
  call.lender = lender;
  if (lender != nullptr) {
    lender->borrower = &call;
  } else {
    ++chains_;
  }
  running_.push_back(call);
  ++busy_;
  static_cast<void>(try_call_thread());
  return owner;
}

// Null if the thread should end.
std::shared_ptr<ThreadPool::Call> ThreadPool::next_call(
    std::unique_lock<std::mutex>& lock) noexcept {
  for (const Clock::time_point idle_until = Clock::now() + idle_limit;;) {
    if (free_places() != 0 && !queue_.empty()) return begin(*queue_.front(), nullptr);
    const auto lends = [this](const Call& call) { return can_lend(call); };
    if (Call* lender = descendants_ != 0 ? find_running(lends) : nullptr)
      return begin(*lender->descendants.front(), lender);
    if (stopping_ || Clock::now() >= idle_until) return nullptr;
    work_arrived_.wait_until(lock, idle_until);
  }
}

void ThreadPool::end(Call& call) noexcept {
  if (std::exchange(call.state, Call::State::over) == Call::State::abandoned) --abandoned_;
  running_.remove(call);
  ++totals_.completed;
  --busy_;
  if (!leave_chain(call)) --chains_;
  while (Call* orphan = call.descendants.front()) {
    leave_ancestor(*orphan);
    find_ancestor(*orphan);
  }
  place_left_.notify_all();
}

// What the call holds goes here, outside the lock, since that may run the user's destructors.
void ThreadPool::run(Call& call) noexcept {
  call.mode.apply();
  const WaitReporter reporter{*this, call};
  const InheritanceGuard inheritance{std::move(call.inheritance)};
  std::exchange(call.work, nullptr)();
}

void ThreadPool::serve() noexcept {
  settle_thread_();
  os::name_this_thread("hearth-blocking");
  std::unique_lock lock{mutex_};
  while (std::shared_ptr<Call> call = next_call(lock)) {
    lock.unlock();
    run(*call);
    lock.lock();
    end(*call);  // before the caller wakes, so that its next call starts no thread
    lock.unlock();
    call->done.set();
    call.reset();
    lock.lock();
  }
  retire(lock);
}

void ThreadPool::retire(std::unique_lock<std::mutex>& lock) noexcept {
  const auto self = std::ranges::find(threads_, std::this_thread::get_id(), &std::thread::get_id);
  if (!has_owner_) self->detach();
  std::thread previous = std::exchange(last_ended_, std::move(*self));
  threads_.erase(self);
  thread_ended_.notify_one();
  lock.unlock();
  if (previous.joinable()) previous.join();
}

void ThreadPool::stop(std::unique_lock<std::mutex>& lock, bool waits) noexcept {
  stopping_ = true;
  work_arrived_.notify_all();
  if (waits) thread_ended_.wait(lock, [this] { return threads_.size() == abandoned_; });
  has_owner_ = false;
  std::thread last = std::move(last_ended_);
  lock.unlock();
  if (last.joinable()) last.join();
}

void ThreadPool::stop() noexcept {
  std::unique_lock lock{mutex_};
  stop(lock, true);
}

void ThreadPool::let_go() noexcept {
  std::unique_lock lock{mutex_};
  stop(lock, busy_ == 0 && queue_.empty());
}

BlockingStats ThreadPool::stats() const noexcept {
  if (is_inherited()) return {.thread_limit = limit_};
  const std::lock_guard lock{mutex_};
  BlockingStats stats = totals_;
  stats.thread_limit = limit_;
  stats.threads = static_cast<unsigned>(threads_.size());
  stats.running = busy_;
  stats.queued = queue_.size() - std::min<std::size_t>(queue_.size(), free_places());
  return stats;
}

}  // namespace hearth::detail
