#include <hearth/blocking_pool.hpp>
#include <stdexcept>

#include "observe/pool_metrics.hpp"
#include "sync/blocking.hpp"
#include "sync/process_pool.hpp"

namespace hearth {
namespace {

BlockingPoolOptions checked_pool_options(BlockingPoolOptions options) {
  const auto refuse = [](const std::string& why) {
    throw std::invalid_argument{"hearth: BlockingPoolOptions::" + why};
  };
  detail::check_label("BlockingPoolOptions::name", options.name);
  if (options.name == detail::default_pool_name)
    refuse("name is \"default\", which is that of blocking()'s pool; choose another");
  if (options.threads == 0) refuse("threads is 0; choose 1 or more");
  return options;
}

}  // namespace

struct BlockingPool::State {
  explicit State(BlockingPoolOptions options)
      : name{std::move(options.name)}, pool{options.threads, options.max_queued} {}

  std::string name;
  detail::ProcessPool pool;
  // NOLINTNEXTLINE(bugprone-capturing-this-in-member-variable): a source cannot be moved
  detail::MetricSource metrics{
      [this](detail::Samples& out) { detail::report_pool(out, name, pool.stats()); }};
};

BlockingPool::BlockingPool(BlockingPoolOptions options)
    : state_{std::make_unique<State>(checked_pool_options(std::move(options)))} {}

BlockingPool::~BlockingPool() = default;

// The call shares the threads' ownership, since this object may go first.
Result<void> BlockingPool::run_work(const std::function<void()>& work) {
  const std::shared_ptr<detail::ThreadPool> pool = state_->pool.get();
  return detail::run_users_call(*pool, work);
}

BlockingStats BlockingPool::stats() const noexcept { return state_->pool.stats(); }

const std::string& BlockingPool::name() const noexcept { return state_->name; }

}  // namespace hearth
