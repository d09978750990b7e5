// Fiber names, FiberLocal, and what else a fiber may come to own.
#include "fiber/belongings.hpp"

#include <atomic>
#include <hearth/this_fiber.hpp>
#include <mutex>

#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth {
namespace detail {
namespace {

Belongings& belongings_of(Fiber& fiber) {
  if (!fiber.belongings) {
    auto made = std::make_unique<Belongings>();
    const std::lock_guard lock{fiber.lock};
    fiber.belongings = std::move(made);
  }
  return *fiber.belongings;
}

// Never inlined, for the reason given at Worker::current().
[[gnu::noinline]] Belongings& threads_belongings() noexcept {
  thread_local Belongings belongings;
  asm volatile("");
  return belongings;
}

}  // namespace

// Keys are never reused, so a value cannot be mistaken for that of a later FiberLocal.
std::uint64_t new_local_key() noexcept {
  static std::atomic<std::uint64_t> next{0};
  return next.fetch_add(1, std::memory_order_relaxed);
}

void* find_local(std::uint64_t key) noexcept {
  const Worker* worker = fiber_worker();
  const Belongings* own =
      worker != nullptr ? worker->running()->belongings.get() : &threads_belongings();
  return own != nullptr ? own->find(key) : nullptr;
}

void* add_local(std::uint64_t key, LocalValue value) {
  const Worker* worker = fiber_worker();
  Belongings& own = worker != nullptr ? belongings_of(*worker->running()) : threads_belongings();
  return own.add(key, std::move(value));
}

void expect_echo(EchoTest is_echo) {
  if (const Worker* worker = fiber_worker()) belongings_of(*worker->running()).is_echo = is_echo;
}

}  // namespace detail

std::string_view this_fiber::name() {
  const detail::Fiber& self = *detail::require_fiber("this_fiber::name()").running();
  return self.belongings ? self.belongings->name() : std::string_view{};
}

void this_fiber::set_name(std::string_view name) {
  detail::Fiber& self = *detail::require_fiber("this_fiber::set_name()").running();
  detail::Belongings& own = detail::belongings_of(self);
  const std::lock_guard lock{self.lock};  // against a dump
  own.rename(name);
}

}  // namespace hearth
