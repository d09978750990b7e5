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

}  // namespace

BlockingPools::BlockingPools(unsigned users_limit, const std::function<void()>& settle_thread)
    : pools_{std::make_shared<BlockingPool>(users_limit, settle_thread),
             std::make_shared<BlockingPool>(own_threads, settle_thread),
             std::make_shared<BlockingPool>(own_threads, settle_thread)} {}

// Tells the pool of the waits that its thread makes during one call.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it lives on the stack
class BlockingPool::WaitCounter final : ThreadObserver {
 public:
  explicit WaitCounter(BlockingPool& pool) noexcept : pool_{pool} { observe_this_thread(this); }
  WaitCounter(const WaitCounter&) = delete;
  WaitCounter& operator=(const WaitCounter&) = delete;
  ~WaitCounter() { observe_this_thread(nullptr); }

  [[nodiscard]] bool has_waited() const noexcept { return has_waited_; }

 private:
  void begin_wait() noexcept override try {
    has_waited_ = true;
    const std::lock_guard lock{pool_.mutex_};
    ++pool_.waiting_;
    if (pool_.is_at_standstill()) pool_.call_thread();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next submit tries again
  }

  void end_wait() noexcept override {
    const std::lock_guard lock{pool_.mutex_};
    --pool_.waiting_;
  }

  BlockingPool& pool_;
  bool has_waited_ = false;
};

BlockingPool& BlockingPool::at_depth(unsigned depth) {
  BlockingPool* pool = this;
  while (pool->depth_ < depth) {
    const std::lock_guard lock{pool->mutex_};
    if (!pool->deeper_) {
      pool->deeper_ = std::make_shared<BlockingPool>(limit_, settle_thread_);
      pool->deeper_->first_mode_ = first_mode_;
      pool->deeper_->depth_ = pool->depth_ + 1;
    }
    pool = pool->deeper_.get();
  }
  return *pool;
}

bool BlockingPool::is_at_standstill() const noexcept {
  return !queue_.empty() && running_ >= limit_ && waiting_ == running_;
}

// Under the lock, for a queue that is not empty.
void BlockingPool::call_thread() {
  const std::size_t wanted =
      is_at_standstill() ? running_ + 1 : std::min<std::size_t>(running_ + queue_.size(), limit_);
  work_arrived_.notify_one();
  if (threads_.size() < wanted)
    threads_.emplace_back([self = shared_from_this()] { self->serve(); });
}

Result<void> BlockingPool::submit(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock{mutex_};
  call->place = queue_.insert(queue_.end(), call);
  std::error_code error;
  try {
    call_thread();
  } catch (const std::system_error& refusal) {
    error = refusal.code();
  } catch (const std::bad_alloc&) {
    error = std::make_error_code(std::errc::not_enough_memory);
  }
  if (!threads_.empty()) return {};
  queue_.erase(call->place);
  return error;
}

bool BlockingPool::give_up(Call& call, bool abandonable) noexcept {
  const std::lock_guard lock{mutex_};
  if (call.state == Call::State::queued) {
    queue_.erase(call.place);
    return true;
  }
  if (call.state != Call::State::running || !abandonable) return false;
  call.state = Call::State::abandoned;
  ++abandoned_;
  return true;
}

// Null if the thread should end.
std::shared_ptr<BlockingPool::Call> BlockingPool::next_call(
    std::unique_lock<std::mutex>& lock) noexcept {
  for (const Clock::time_point idle_until = Clock::now() + idle_limit; !stopping_;) {
    const Clock::time_point now = Clock::now();
    const bool has_room = running_ < limit_ && !queue_.empty();
    if (has_room || (is_at_standstill() && now >= moved_at_ + patience_)) {
      const auto place = has_room ? queue_.begin() : std::prev(queue_.end());
      std::shared_ptr<Call> call = std::move(*place);
      queue_.erase(place);
      moved_at_ = now;
      return call;
    }
    const Clock::time_point until = is_at_standstill() ? moved_at_ + patience_ : idle_until;
    if (now >= until) break;
    work_arrived_.wait_until(lock, until);
  }
  return nullptr;
}

// A call beyond the limit that ends with no wait of its own was most likely the one awaited, and
// the next such is let in sooner. Calls that merely wait long get few threads that way.
void BlockingPool::serve() noexcept {
  settle_thread_();
  os::name_this_thread("hearth-blocking");
  current_context().lineage.blocking_depth = depth_ == UINT8_MAX ? depth_ : depth_ + 1;
  std::unique_lock lock{mutex_};
  while (std::shared_ptr<Call> call = next_call(lock)) {
    call->state = Call::State::running;
    const bool is_extra = ++running_ > limit_;
    if (is_extra) patience_ = std::min(2 * patience_, most_patience);
    lock.unlock();
    first_mode_.apply();  // a thread inherits its starter's, and keeps its last call's
    const WaitCounter waits{*this};
    std::exchange(call->work, nullptr)();
    lock.lock();
    if (std::exchange(call->state, Call::State::over) == Call::State::abandoned) --abandoned_;
    if (is_extra && !waits.has_waited()) patience_ = least_patience;
    // Before the caller wakes, so that its next call starts no thread.
    if (--running_ == 0) patience_ = most_patience;
    moved_at_ = Clock::now();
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
  for (BlockingPool* pool = this; pool != nullptr;) pool = pool->stop_own();
}

// Returns the deeper pool.
BlockingPool* BlockingPool::stop_own() noexcept {
  std::unique_lock lock{mutex_};
  stopping_ = true;
  work_arrived_.notify_all();
  thread_ended_.wait(lock, [this] { return threads_.size() == abandoned_; });
  for (std::thread& thread : threads_) thread.detach();
  threads_.clear();
  std::thread last = std::move(last_ended_);
  lock.unlock();
  if (last.joinable()) last.join();
  return deeper_.get();
}

unsigned BlockingPool::threads() const noexcept {
  const std::lock_guard lock{mutex_};
  return static_cast<unsigned>(threads_.size());
}

}  // namespace hearth::detail
