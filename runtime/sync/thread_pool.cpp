#include "sync/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "os/thread.hpp"
#include "sched/heritage.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

constexpr std::chrono::seconds idle_limit{2};
constexpr unsigned own_threads = 64;  // for each of hearth's own kinds of call

// A wait that ends this soon after a call beyond the limit was most likely waiting for it.
constexpr std::chrono::milliseconds cause_and_effect{10};

bool has_descendant_to_run(const ThreadPool::Call& call) noexcept {
  return !call.descendants.empty() && call.borrower == nullptr;
}

bool can_lend(const ThreadPool::Call& call) noexcept {
  return call.is_waiting && has_descendant_to_run(call);
}

}  // namespace

BlockingPools::BlockingPools(std::optional<unsigned> users_limit, const std::function<void()>& settle_thread)
    : pools_{std::make_shared<ThreadPool>(users_limit.value_or(own_threads), settle_thread),
             std::make_shared<ThreadPool>(own_threads, settle_thread),
             std::make_shared<ThreadPool>(own_threads, settle_thread),
             std::make_shared<ThreadPool>(own_threads, settle_thread)} {}

ThreadPool::ThreadPool(unsigned limit, std::function<void()> settle_thread,
                       std::size_t max_queued) noexcept
    : key_{unique_number()},
      limit_{limit},
      max_queued_{max_queued},
      settle_thread_{std::move(settle_thread)} {}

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
  void begin_wait() noexcept override {
    const std::lock_guard lock{pool_.mutex_};
    call_.is_waiting = true;
    pool_.time_standstill();
    static_cast<void>(pool_.try_call_thread());
  }

  // Once the breaking of a standstill has helped, the next is broken sooner.
  void end_wait(bool expired) noexcept override {
    const std::lock_guard lock{pool_.mutex_};
    call_.is_waiting = false;
    pool_.time_standstill();
    if (!expired && Clock::now() < pool_.extra_ended_at_ + cause_and_effect)
      pool_.patience_ = least_patience;
  }

  ThreadPool& pool_;
  Call& call_;
};

template <class Test>
ThreadPool::Call* ThreadPool::find_running(Test test) const noexcept {
  Call* call = running_.front();
  while (call != nullptr && !test(*call)) call = Calls::after(*call);
  return call;
}

// A call with descendants may be in a wait that hearth cannot see.
bool ThreadPool::is_at_standstill() const noexcept {
  const auto is_at_work = [](const Call& call) {
    return !call.is_waiting && call.descendants.empty() && call.borrower == nullptr;
  };
  return !queue_.empty() && busy_ >= limit_ && find_running(is_at_work) == nullptr;
}

// The newest call from another kind of fiber than the stuck ones, which would only join them.
ThreadPool::Call& ThreadPool::likeliest_awaited() const noexcept {
  const auto unlike =
      std::ranges::find_if(queue_.rbegin(), queue_.rend(), [this](const auto& queued) {
        return find_running([&](const Call& stuck) { return stuck.kind == queued->kind; }) ==
               nullptr;
      });
  return unlike != queue_.rend() ? **unlike : *queue_.back();
}

unsigned ThreadPool::free_places() const noexcept { return limit_ - std::min(busy_, limit_); }

// A call that is about to take a free place is in the queue, but does not count against its bound.
// Nor does a first descendant, whose ancestor may be about to lend it a place.
bool ThreadPool::has_room_for(const Call& call) const noexcept {
  return queue_.size() < free_places() || queue_.size() - free_places() < max_queued_ ||
         (call.ancestor != nullptr && call.ancestor->descendants.empty());
}

// Follows each change that may begin or end a standstill. Only time spent in one uses up patience,
// so a long call's brief wait does not, and a call that waits again and again does.
void ThreadPool::time_standstill() noexcept {
  if (is_at_standstill() == standing_since_.has_value()) return;
  if (standing_since_) {
    stood_for_ += Clock::now() - *standing_since_;
    standing_since_.reset();
  } else {
    standing_since_ = Clock::now();
  }
}

void ThreadPool::note_progress() noexcept {
  stood_for_ = {};
  standing_since_.reset();
  time_standstill();
}

// Sees to it that there is a thread for each call that may begin.
void ThreadPool::call_thread() {
  std::size_t startable = free_places();
  for (Call* call = running_.front(); descendants_ != 0 && call != nullptr;
       call = Calls::after(*call)) {
    if (can_lend(*call)) ++startable;
  }
  startable =
      std::min<std::size_t>(startable == 0 && standing_since_ ? 1 : startable, queue_.size());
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
  if (call->origin != 0)
    call->ancestor = find_running([&](const Call& each) { return each.number == call->origin; });
  if (!has_room_for(*call)) {
    ++totals_.refused;
    return std::errc::resource_unavailable_try_again;
  }
  call->place = queue_.insert(queue_.end(), call);
  call->queued_at = Clock::now();
  if (call->ancestor != nullptr) {
    call->ancestor->descendants.push_back(*call);
    ++descendants_;
  }
  time_standstill();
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
  if (Call* ancestor = std::exchange(call.ancestor, nullptr)) {
    ancestor->descendants.remove(call);
    --descendants_;
  }
  std::shared_ptr<Call> owner = std::move(*call.place);
  queue_.erase(call.place);
  totals_.time_queued += Clock::now() - call.queued_at;
  return owner;
}

bool ThreadPool::give_up(Call& call, bool abandonable) noexcept {
  const std::lock_guard lock{mutex_};
  if (call.state == Call::State::queued) {
    dequeue(call);
    ++totals_.withdrawn;
    time_standstill();
    return true;
  }
  if (call.state != Call::State::running || !abandonable) return false;
  call.state = Call::State::abandoned;
  ++abandoned_;
  return true;
}

// One call's end may let two begin, and one's beginning may be a standstill's, so this thread
// passes on the duty to look.
std::shared_ptr<ThreadPool::Call> ThreadPool::begin(Call& call, Call* lender) noexcept {
  std::shared_ptr<Call> owner = dequeue(call);
  call.state = Call::State::running;
  call.lender = lender;
  if (lender != nullptr) lender->borrower = &call;
  running_.push_back(call);
  ++busy_;
  note_progress();
  static_cast<void>(try_call_thread());
  return owner;
}

// Null if the thread should end.
std::shared_ptr<ThreadPool::Call> ThreadPool::next_call(
    std::unique_lock<std::mutex>& lock) noexcept {
  for (const Clock::time_point idle_until = Clock::now() + idle_limit;;) {
    if (busy_ < limit_ && !queue_.empty()) return begin(*queue_.front(), nullptr);
    if (Call* lender = descendants_ != 0 ? find_running(can_lend) : nullptr)
      return begin(*lender->descendants.front(), lender);
    if (!standing_since_ && (stopping_ || Clock::now() >= idle_until)) return nullptr;
    const Clock::time_point until =
        standing_since_ ? *standing_since_ + patience_ - stood_for_ : idle_until;
    if (!standing_since_ || Clock::now() < until) {
      work_arrived_.wait_until(lock, until);
      continue;
    }
    patience_ = std::min(2 * patience_, most_patience);
    Call* ancestor = find_running(has_descendant_to_run);
    Call& likeliest = ancestor != nullptr ? *ancestor->descendants.front() : likeliest_awaited();
    likeliest.is_extra = true;
    return begin(likeliest, ancestor);
  }
}

void ThreadPool::end(Call& call) noexcept {
  if (std::exchange(call.state, Call::State::over) == Call::State::abandoned) --abandoned_;
  running_.remove(call);
  ++totals_.completed;
  if (call.is_extra) extra_ended_at_ = Clock::now();
  if (call.lender != nullptr) call.lender->borrower = nullptr;
  if (call.is_extra && call.lender != nullptr) patience_ = least_patience;  // that outlasted it
  if (call.borrower != nullptr) call.borrower->lender = nullptr;
  for (Call* orphan = nullptr; (orphan = call.descendants.front()) != nullptr; --descendants_) {
    call.descendants.remove(*orphan);
    orphan->ancestor = nullptr;
  }
  if (--busy_ == 0 && queue_.empty()) patience_ = most_patience;
  note_progress();
}

// What the call holds goes here, outside the lock, since that may run the user's destructors.
void ThreadPool::run(Call& call) noexcept {
  first_mode_.apply();  // a thread inherits its starter's, and keeps its last call's
  const WaitReporter reporter{*this, call};
  const HeritageGuard heritage{std::move(call.heritage)};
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
