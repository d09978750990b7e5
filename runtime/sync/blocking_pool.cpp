#include <atomic>
#include <hearth/blocking_pool.hpp>
#include <stdexcept>

#include "observe/pool_metrics.hpp"
#include "os/process_cpus.hpp"
#include "sched/wait.hpp"
#include "sync/blocking.hpp"

namespace hearth {
namespace detail {
namespace {

BlockingPoolOptions checked_pool_options(BlockingPoolOptions options) {
  constexpr std::size_t longest_name = 256;
  const auto refuse = [](const std::string& why) {
    throw std::invalid_argument{"hearth: BlockingPoolOptions::" + why};
  };
  if (options.name.empty() || options.name.size() > longest_name) {
    refuse("name has " + std::to_string(options.name.size()) + " bytes; choose from 1 to " +
           std::to_string(longest_name));
  }
  if (options.name == default_pool_name)
    refuse("name is \"default\", which is that of blocking()'s pool; choose another");
  if (options.threads == 0) refuse("threads is 0; choose 1 or more");
  return options;
}

void settle_pool_thread() noexcept {
  watch_for_exit();
  os::process_cpus().apply_to(::pthread_self());
}

}  // namespace

// A forked child has none of its parent's threads, and perhaps a lock that one of them held. It
// leaves that pool untouched, and makes another.
class PoolOfThisProcess {
 public:
  using Shared = std::shared_ptr<ThreadPool>;

  PoolOfThisProcess(unsigned limit, std::size_t max_queued)
      : limit_{limit}, max_queued_{max_queued}, latest_{make().release()} {}
  PoolOfThisProcess(const PoolOfThisProcess&) = delete;
  PoolOfThisProcess& operator=(const PoolOfThisProcess&) = delete;

  ~PoolOfThisProcess() {
    if ((*latest_)->is_inherited()) return;
    const std::unique_ptr<const Shared> last{latest_};
    (*last)->let_go();
  }

  [[nodiscard]] BlockingStats stats() const noexcept { return (*latest_)->stats(); }

  Shared get() {
    if (const Shared* seen = latest_; (*seen)->is_inherited()) {
      std::unique_ptr<const Shared> fresh = make();
      if (latest_.compare_exchange_strong(seen, fresh.get())) return *fresh.release();
    }
    return *latest_;
  }

 private:
  [[nodiscard]] std::unique_ptr<const Shared> make() const {
    return std::make_unique<Shared>(
        std::make_shared<ThreadPool>(limit_, settle_pool_thread, max_queued_));
  }

  unsigned limit_;
  std::size_t max_queued_;
  std::atomic<const Shared*> latest_;
};

}  // namespace detail

struct BlockingPool::State {
  explicit State(BlockingPoolOptions options)
      : name{std::move(options.name)}, pool{options.threads, options.max_queued} {}

  std::string name;
  detail::PoolOfThisProcess pool;
  // NOLINTNEXTLINE(bugprone-capturing-this-in-member-variable): a source cannot be moved
  detail::MetricSource metrics{
      [this](detail::Samples& out) { detail::report_pool(out, name, pool.stats()); }};
};

BlockingPool::BlockingPool(BlockingPoolOptions options)
    : state_{std::make_unique<State>(detail::checked_pool_options(std::move(options)))} {}

BlockingPool::~BlockingPool() = default;

// The call shares the threads' ownership, since this object may go first.
Result<void> BlockingPool::run_work(std::function<void()> work) {
  const std::shared_ptr<detail::ThreadPool> pool = state_->pool.get();
  return detail::run_users_call(*pool, std::move(work));
}

BlockingStats BlockingPool::stats() const noexcept { return state_->pool.stats(); }

const std::string& BlockingPool::name() const noexcept { return state_->name; }

}  // namespace hearth
