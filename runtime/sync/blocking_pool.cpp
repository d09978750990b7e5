#include "sync/blocking_pool.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "os/thread.hpp"

namespace hearth::detail {
namespace {

constexpr std::chrono::seconds idle_limit{2};
constexpr unsigned own_threads = 64;  // for each of hearth's own kinds of call

}  // namespace

BlockingPools::BlockingPools(unsigned users_limit, const std::function<void()>& settle_thread)
    : pools_{std::make_shared<BlockingPool>(users_limit, settle_thread),
             std::make_shared<BlockingPool>(own_threads, settle_thread),
             std::make_shared<BlockingPool>(own_threads, settle_thread)} {}

Result<void> BlockingPool::submit(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock{mutex_};
  if (queue_.size() >= idle_ && threads_.size() < limit_) {
    try {
      threads_.emplace_back([self = shared_from_this()] { self->serve(); });
      ++idle_;
    } catch (const std::system_error& error) {
      if (threads_.empty()) return error.code();
    }
  }
  call->place = queue_.insert(queue_.end(), call);
  work_arrived_.notify_one();
  return {};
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

void BlockingPool::serve() noexcept {
  settle_thread_();
  os::name_this_thread("hearth-blocking");
  std::unique_lock lock{mutex_};
  const auto has_news = [this] { return stopping_ || !queue_.empty(); };
  while (work_arrived_.wait_for(lock, idle_limit, has_news) && !stopping_) {
    std::shared_ptr<Call> call = std::move(queue_.front());
    queue_.pop_front();
    call->state = Call::State::running;
    --idle_;
    lock.unlock();
    first_mode_.apply();  // a thread inherits its starter's, and keeps its last call's
    std::exchange(call->work, nullptr)();
    lock.lock();
    if (std::exchange(call->state, Call::State::over) == Call::State::abandoned) --abandoned_;
    ++idle_;  // before the caller wakes, so that its next call starts no thread
    lock.unlock();
    call->done.set();
    call.reset();
    lock.lock();
  }
  --idle_;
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
