#include "sched/heritage.hpp"

#include <atomic>

#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// Never inlined, for the reason given at Worker::current().
[[gnu::noinline]] const Heritage*& threads_heritage() noexcept {
  constinit thread_local const Heritage* heritage = nullptr;
  asm volatile("");
  return heritage;
}

// `self` is the caller or its unborn heir. A fiber has its extras by now.
const Heritage*& heritage_of(Context& self) noexcept {
  return self.is_fiber ? static_cast<Fiber&>(self).extras->heritage : threads_heritage();
}

void point_at(const Heritage* heritage, Context& self) noexcept {
  heritage_of(self) = heritage;
  self.lineage.has_heritage = heritage != nullptr;
}

std::atomic<std::uint64_t>& numbers_given() noexcept {
  static constinit std::atomic<std::uint64_t> count{0};
  return count;
}

}  // namespace

std::uint64_t unique_number() noexcept {
  return numbers_given().fetch_add(1, std::memory_order_relaxed) + 1;
}

std::uint64_t last_unique_number() noexcept {
  return numbers_given().load(std::memory_order_relaxed);
}

const Heritage* current_heritage() noexcept {
  Context& self = current_context();
  return self.lineage.has_heritage ? heritage_of(self) : nullptr;
}

void bequeath(Fiber& heir) {
  const Heritage& own = *heritage_of(current_context());
  heir.lineage.has_heritage = false;
  if (own.values || own.origins)
    point_at(&(extras_of(heir).birthright = {own.values, own.origins}), heir);
}

void disinherit(Fiber& self) noexcept {
  point_at(nullptr, self);
  const Heritage dropped = std::move(self.extras->birthright);
}

HeritageGuard::HeritageGuard(Heritage heritage)
    : own_{std::move(heritage)}, context_{&current_context()}, outer_{current_heritage()} {
  if (context_->is_fiber) extras_of(static_cast<Fiber&>(*context_));
  point_at(&own_, *context_);
}

HeritageGuard::~HeritageGuard() {
  if (current_heritage() != &own_)
    os::die("an Inherited's guard ended before a newer one, or on another fiber or thread");
  point_at(outer_, *context_);
}

}  // namespace hearth::detail
