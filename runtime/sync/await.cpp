#include <hearth/deadline.hpp>
#include <hearth/detail/awaiters.hpp>

namespace hearth::detail {

// NOLINTNEXTLINE(misc-use-internal-linkage): g++ warns of such a type in a coroutine
struct Suspension : std::suspend_always {
  [[nodiscard]] std::coroutine_handle<> await_suspend(StandIn::Handle self) const {
    return (*suspend)(self);
  }

  const Suspend* suspend;
};

namespace {

StandIn::Started stand_in(const Suspend* suspend, const std::function<void()>* take) {
  co_await Suspension{{}, suspend};
  (*take)();
}

}  // namespace

void await_in_stand_in(const Suspend& suspend, const std::function<void()>& take) {
  const StandIn::Handle handle = stand_in(&suspend, &take).handle;
  {
    const Shield shield;
    static_cast<void>(handle.promise().ended.wait());
  }
  const std::exception_ptr exception = std::move(handle.promise().exception);
  handle.destroy();
  if (exception) std::rethrow_exception(exception);
}

}  // namespace hearth::detail
