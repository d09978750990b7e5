// Fiber names, FiberLocal, and what else a fiber may come to own.
#include "fiber/extras.hpp"

#include <array>
#include <cstddef>
#include <hearth/this_fiber.hpp>
#include <memory>
#include <mutex>
#include <new>

#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth {
namespace detail {
namespace {

// The thread's end leaves an empty one behind, for the destructors of statics and of older
// thread-locals. Never inlined, for the reason given at Worker::current().
[[gnu::noinline]] Extras& threads_extras() noexcept {
  const auto renew = [](Extras* used) {
    std::destroy_at(used);
    std::construct_at(used);
  };
  alignas(Extras) thread_local std::array<std::byte, sizeof(Extras)> storage;
  thread_local const std::unique_ptr<Extras, decltype(renew)> owner{::new (storage.data()) Extras,
                                                                    renew};
  asm volatile("");
  return *std::launder(reinterpret_cast<Extras*>(storage.data()));
}

}  // namespace

Extras& callers_extras() {
  const Worker* worker = fiber_worker();
  return worker != nullptr ? extras_of(*worker->running()) : threads_extras();
}

void* find_local(const LocalKey* key) noexcept {
  const Worker* worker = fiber_worker();
  const Extras* own = worker != nullptr ? worker->running()->extras.get() : &threads_extras();
  return own != nullptr ? own->find(key) : nullptr;
}

void* add_local(const std::shared_ptr<const LocalKey>& key, LocalValue value) {
  return callers_extras().add(key, std::move(value));
}

void expect_cancellation(CancellationTest is_cancellation) {
  if (const Worker* worker = fiber_worker())
    extras_of(*worker->running()).is_cancellation = is_cancellation;
}

}  // namespace detail

std::string_view this_fiber::name() {
  const detail::Fiber& self = *detail::require_fiber("this_fiber::name()").running();
  return self.extras ? self.extras->name() : std::string_view{};
}

void this_fiber::set_name(std::string_view name) {
  detail::Fiber& self = *detail::require_fiber("this_fiber::set_name()").running();
  detail::Extras& own = detail::extras_of(self);
  const detail::CallsInPlace in_place;
  const std::lock_guard lock{self.lock};  // against a dump
  own.rename(name);
}

}  // namespace hearth
