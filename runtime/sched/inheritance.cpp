#include "sched/inheritance.hpp"

#include <atomic>

#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// Never inlined, for the reason given at Worker::current().
[[gnu::noinline]] const Inheritance*& threads_inheritance() noexcept {
  constinit thread_local const Inheritance* inheritance = nullptr;
  asm volatile("");
  return inheritance;
}

// `self` is the caller or its unborn heir. A fiber has its extras by now.
const Inheritance*& inheritance_of(Context& self) noexcept {
  return self.is_fiber ? static_cast<Fiber&>(self).extras->inheritance : threads_inheritance();
}

void point_at(const Inheritance* inheritance, Context& self) noexcept {
  inheritance_of(self) = inheritance;
  self.lineage.has_inheritance = inheritance != nullptr;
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

const Inheritance* current_inheritance() noexcept {
  Context& self = current_context();
  return self.lineage.has_inheritance ? inheritance_of(self) : nullptr;
}

void pass_on(Fiber& heir) {
  const Inheritance& own = *inheritance_of(current_context());
  heir.lineage.has_inheritance = false;
  if (own.values || own.origins)
    point_at(&(extras_of(heir).inherited_at_spawn = {own.values, own.origins}), heir);
}

void disinherit(Fiber& self) noexcept {
  point_at(nullptr, self);
  const Inheritance dropped = std::move(self.extras->inherited_at_spawn);
}

InheritanceGuard::InheritanceGuard(Inheritance inheritance)
    : own_{std::move(inheritance)}, context_{&current_context()}, outer_{current_inheritance()} {
  if (context_->is_fiber) extras_of(static_cast<Fiber&>(*context_));
  point_at(&own_, *context_);
}

InheritanceGuard::~InheritanceGuard() {
  if (current_inheritance() != &own_)
    os::die("an Inherited's guard ended before a newer one, or on another fiber or thread");
  point_at(outer_, *context_);
}

}  // namespace hearth::detail
