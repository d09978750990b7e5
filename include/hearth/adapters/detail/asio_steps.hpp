// Asio's handlers in a queue, for a fiber to run.
#pragma once

#include <boost/asio/execution.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>
#include <hearth/channel.hpp>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>

namespace hearth::detail {

// A handler cannot be copied, so it does not fit a std::function.
class AsioStep {
 public:
  template <class F>
  AsioStep(std::in_place_t /*tag*/, F&& fn)
      : held_{std::make_unique<Holder<std::decay_t<F>>>(std::forward<F>(fn))} {}

  void operator()() { std::exchange(held_, nullptr)->run(); }

 private:
  struct Base {
    virtual ~Base() = default;
    virtual void run() = 0;
  };

  template <class F>
  struct Holder final : Base {
    explicit Holder(F callable) : fn{std::move(callable)} {}
    void run() override { fn(); }

    F fn;
  };

  std::unique_ptr<Base> held_;
};

using AsioSteps = Channel<AsioStep>;

// Passes an operation's steps to the fiber that waits for it. They are then in turn with its start
// and its cancellation, however many threads Asio has. A step that comes once the channel is
// closed, such as a cancelled timeout's, runs where it would have with no executor.
class WaitersExecutor {
 public:
  using Blocking = boost::asio::execution::blocking_t;

  explicit WaitersExecutor(std::shared_ptr<AsioSteps> steps) noexcept : steps_{std::move(steps)} {}

  [[nodiscard]] Blocking query(Blocking /*property*/) const noexcept { return blocking_; }
  [[nodiscard]] WaitersExecutor require(Blocking::never_t forbidden) const noexcept {
    WaitersExecutor other = *this;
    other.blocking_ = forbidden;
    return other;
  }

  template <class F>
  void execute(F&& fn) const {
    AsioStep step{std::in_place, std::forward<F>(fn)};
    if (offer(step)) return;
    if (blocking_ != Blocking::never) return step();
    boost::asio::post(boost::asio::system_executor{}, std::move(step));
  }

  bool operator==(const WaitersExecutor& other) const noexcept { return steps_ == other.steps_; }

 private:
  // Unlike try_send() it never gives way, since Asio has thread-locals in use.
  bool offer(AsioStep& step) const {
    ChannelCore<AsioStep>& core = ChannelAccess::core(*steps_);
    ChannelCore<AsioStep>::Sender sender{step};
    Wakeup wakeup;
    const std::lock_guard lock{core.lock};
    return core.complete(sender, wakeup) && sender.transferred;
  }

  std::shared_ptr<AsioSteps> steps_;
  Blocking blocking_ = Blocking::possibly;
};

}  // namespace hearth::detail
