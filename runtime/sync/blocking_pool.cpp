#include "sync/blocking_pool.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "os/thread.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

constexpr std::chrono::seconds idle_limit{2};
constexpr unsigned own_threads = 64;  // for each of hearth's own kinds of call

// A wait that ends this soon after a call beyond the limit was most likely waiting for it.
constexpr std::chrono::milliseconds cause_and_effect{10};

bool has_descendant_to_run(const BlockingPool::Call& call) noexcept {
  return !call.descendants.empty() && call.borrower == nullptr;
}

bool can_lend(const BlockingPool::Call& call) noexcept {
  return call.is_waiting && has_descendant_to_run(call);
}

}  // namespace

BlockingPools::BlockingPools(unsigned users_limit, const std::function<void()>& settle_thread)
    : pools_{std::make_shared<BlockingPool>(users_limit, settle_thread),
             std::make_shared<BlockingPool>(own_threads, settle_thread),
             std::make_shared<BlockingPool>(own_threads, settle_thread),
             std::make_shared<BlockingPool>(own_threads, settle_thread)} {}

// Tells the pool of the waits that its thread makes during one call.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it lives on the stack
class BlockingPool::WaitReporter final : ThreadObserver {
 public:
  WaitReporter(BlockingPool& pool, Call& call) noexcept : pool_{pool}, call_{call} {
    observe_this_thread(this);
  }
  WaitReporter(const WaitReporter&) = delete;
  WaitReporter& operator=(const WaitReporter&) = delete;
  ~WaitReporter() { observe_this_thread(nullptr); }

 private:
  void begin_wait() noexcept override try {
    const std::lock_guard lock{pool_.mutex_};
    call_.is_waiting = true;
    pool_.call_thread();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next submit tries again
  }

  // Once the breaking of a standstill has helped, the next is broken sooner.
  void end_wait(bool expired) noexcept override {
    const std::lock_guard lock{pool_.mutex_};
    call_.is_waiting = false;
    if (!expired && Clock::now() < pool_.extra_ended_at_ + cause_and_effect)
      pool_.patience_ = least_patience;
  }

  BlockingPool& pool_;
  Call& call_;
};

template <class Test>
BlockingPool::Call* BlockingPool::find_running(Test test) const noexcept {
  Call* call = running_.front();
  while (call != nullptr && !test(*call)) call = Calls::after(*call);
  return call;
}

// A call with descendants may be in a wait that hearth cannot see.
bool BlockingPool::is_at_standstill() const noexcept {
  const auto is_at_work = [](const Call& call) {
    return !call.is_waiting && call.descendants.empty() && call.borrower == nullptr;
  };
  return !queue_.empty() && busy_ >= limit_ && find_running(is_at_work) == nullptr;
}

// The newest call from another kind of fiber than the stuck ones, which would only join them.
BlockingPool::Call& BlockingPool::likeliest_awaited() const noexcept {
  const auto unlike = std::find_if(queue_.rbegin(), queue_.rend(), [this](const auto& queued) {
    return find_running([&](const Call& stuck) { return stuck.kind == queued->kind; }) == nullptr;
  });
  return unlike != queue_.rend() ? **unlike : *queue_.back();
}

// Sees to it that there is a thread for each call that may begin.
void BlockingPool::call_thread() {
  std::size_t startable = limit_ - std::min(busy_, limit_);
  for (Call* call = running_.front(); descendants_ != 0 && call != nullptr;
       call = Calls::after(*call)) {
    if (can_lend(*call)) ++startable;
  }
  startable =
      std::min<std::size_t>(startable == 0 && is_at_standstill() ? 1 : startable, queue_.size());
  if (startable == 0) return;
  work_arrived_.notify_one();
  if (threads_.size() < busy_ + startable)
    threads_.emplace_back([self = shared_from_this()] { self->serve(); });
}

Result<void> BlockingPool::submit(const std::shared_ptr<Call>& call, unsigned origin) {
  const std::lock_guard lock{mutex_};
  call->place = queue_.insert(queue_.end(), call);
  if (origin != 0)
    call->ancestor = find_running([origin](const Call& each) { return each.number == origin; });
  if (call->ancestor != nullptr) {
    call->ancestor->descendants.push_back(*call);
    ++descendants_;
  }
  std::error_code error;
  try {
    call_thread();
  } catch (const std::system_error& refusal) {
    error = refusal.code();
  } catch (const std::bad_alloc&) {
    error = std::make_error_code(std::errc::not_enough_memory);
  }
  if (!threads_.empty()) return {};
  dequeue(*call);
  return error;
}

std::shared_ptr<BlockingPool::Call> BlockingPool::dequeue(Call& call) noexcept {
  if (Call* ancestor = std::exchange(call.ancestor, nullptr)) {
    ancestor->descendants.remove(call);
    --descendants_;
  }
  std::shared_ptr<Call> owner = std::move(*call.place);
  queue_.erase(call.place);
  return owner;
}

bool BlockingPool::give_up(Call& call, bool abandonable) noexcept {
  const std::lock_guard lock{mutex_};
  if (call.state == Call::State::queued) {
    dequeue(call);
    return true;
  }
  if (call.state != Call::State::running || !abandonable) return false;
  call.state = Call::State::abandoned;
  ++abandoned_;
  return true;
}

// Numbers come round again, which at worst lends a waiting call's place to a stranger.
std::shared_ptr<BlockingPool::Call> BlockingPool::begin(Call& call, Call* lender) noexcept {
  std::shared_ptr<Call> owner = dequeue(call);
  call.state = Call::State::running;
  call.number = last_number_ = (last_number_ % (Lineage::origins - 1)) + 1;
  call.lender = lender;
  if (lender != nullptr) lender->borrower = &call;
  running_.push_back(call);
  ++busy_;
  moved_at_ = Clock::now();
  return owner;
}

// Null if the thread should end.
std::shared_ptr<BlockingPool::Call> BlockingPool::next_call(
    std::unique_lock<std::mutex>& lock) noexcept {
  for (const Clock::time_point idle_until = Clock::now() + idle_limit; !stopping_;) {
    if (busy_ < limit_ && !queue_.empty()) return begin(*queue_.front(), nullptr);
    if (Call* lender = descendants_ != 0 ? find_running(can_lend) : nullptr)
      return begin(*lender->descendants.front(), lender);
    const bool is_stuck = is_at_standstill();
    const Clock::time_point until = is_stuck ? moved_at_ + patience_ : idle_until;
    if (Clock::now() < until) {
      work_arrived_.wait_until(lock, until);
      continue;
    }
    if (!is_stuck) break;
    patience_ = std::min(2 * patience_, most_patience);
    Call* ancestor = find_running(has_descendant_to_run);
    Call& likeliest = ancestor != nullptr ? *ancestor->descendants.front() : likeliest_awaited();
    likeliest.is_extra = true;
    return begin(likeliest, ancestor);
  }
  return nullptr;
}

void BlockingPool::end(Call& call) noexcept {
  if (std::exchange(call.state, Call::State::over) == Call::State::abandoned) --abandoned_;
  running_.remove(call);
  moved_at_ = Clock::now();
  if (call.is_extra) extra_ended_at_ = moved_at_;
  if (call.lender != nullptr) call.lender->borrower = nullptr;
  if (call.is_extra && call.lender != nullptr) patience_ = least_patience;  // that outlasted it
  if (call.borrower != nullptr) call.borrower->lender = nullptr;
  for (Call* orphan = nullptr; (orphan = call.descendants.front()) != nullptr; --descendants_) {
    call.descendants.remove(*orphan);
    orphan->ancestor = nullptr;
  }
  if (--busy_ == 0 && queue_.empty()) patience_ = most_patience;
}

void BlockingPool::serve() noexcept {
  settle_thread_();
  os::name_this_thread("hearth-blocking");
  std::unique_lock lock{mutex_};
  while (std::shared_ptr<Call> call = next_call(lock)) {
    lock.unlock();
    first_mode_.apply();  // a thread inherits its starter's, and keeps its last call's
    current_context().lineage.origin = call->number % Lineage::origins;
    const WaitReporter reporter{*this, *call};
    std::exchange(call->work, nullptr)();
    lock.lock();
    end(*call);  // before the caller wakes, so that its next call starts no thread
    lock.unlock();
    call->done.set();
    call.reset();
    lock.lock();
  }
  retire(lock);
}

void BlockingPool::retire(std::unique_lock<std::mutex>& lock) noexcept {
  const auto self = std::ranges::find(threads_, std::this_thread::get_id(), &std::thread::get_id);
  if (self == threads_.end()) return;  // stop() has let it go
  std::thread previous = std::exchange(last_ended_, std::move(*self));
  threads_.erase(self);
  thread_ended_.notify_one();
  lock.unlock();
  if (previous.joinable()) previous.join();
}

void BlockingPool::stop() noexcept {
  std::unique_lock lock{mutex_};
  stopping_ = true;
  work_arrived_.notify_all();
  thread_ended_.wait(lock, [this] { return threads_.size() == abandoned_; });
  for (std::thread& thread : threads_) thread.detach();
  threads_.clear();
  std::thread last = std::move(last_ended_);
  lock.unlock();
  if (last.joinable()) last.join();
}

unsigned BlockingPool::threads() const noexcept {
  const std::lock_guard lock{mutex_};
  return static_cast<unsigned>(threads_.size());
}

}  // namespace hearth::detail
