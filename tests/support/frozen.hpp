// A live runtime under a clock that only the test moves, so that a bound in time can be checked by
// the order of events.
#pragma once

#include <memory>

#include "api/access.hpp"
#include "support/live.hpp"

namespace hearth::test {

class Frozen {
 public:
  // Spinning waits for time to pass, so it is off.
  explicit Frozen(Options options) {
    options.policy = options.policy.value_or(Policy{});
    options.policy->spin = false;
    options.spare_threads = 0;  // which would hide a worker that is late
    runtime_ = detail::RuntimeAccess::with_clock(options, detail::Clock{&now_});
  }

  Runtime& operator*() { return *runtime_; }
  Runtime* operator->() { return runtime_.get(); }
  [[nodiscard]] detail::Instant now() const { return now_; }
  void advance(std::chrono::nanoseconds span) { now_ = now_.load() + span; }

  [[nodiscard]] detail::Remote& remote(unsigned worker) const {
    return detail::RuntimeAccess::scheduler(*runtime_).remote(
        static_cast<detail::WorkerId>(worker));
  }

 private:
  std::atomic<detail::Instant> now_{detail::Instant{1s}};
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace hearth::test
