/// @file
/// Boost.Asio's handlers, run as fibers. Needs Boost's headers.
#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/execution.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/prefer.hpp>
#include <boost/asio/query.hpp>
#include <hearth/adapters/detail/asio_strand.hpp>
#include <hearth/detail/inheritance.hpp>
#include <hearth/runtime.hpp>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace hearth {

namespace detail {

// The function by which one of Asio's strands runs all its handlers. Its own name is private.
template <class F>
concept AsioStrandInvoker = requires { typename F::on_invoker_exit; };

}  // namespace detail

/// An executor that runs each handler as a fiber, which may wait. Asio's sockets and timers can be
/// made on it, as can a library that takes an executor. Their events still come through an
/// `io_context`, which some thread must run, and which has work for as long as a handler runs.
///
///     const hearth::AsioExecutor fibers{runtime, io.get_executor()};
///     boost::asio::ip::tcp::socket socket{fibers.strand()};
///
/// A handler's exception goes to Options::on_unhandled_exception. The runtime must outlive every
/// use. Asio's own strands keep a thread-local while they run, so a handler inside
/// `asio::make_strand` must make no call that can wait; one inside strand() may.
///
/// The handlers in one of Asio's strands share a fiber, and so its FiberLocals, and get no
/// Inherited values. But a strand that is made on an `any_io_executor` cannot be recognised, so its
/// handlers may see another poster's values. Use strand() there.
class AsioExecutor {
 public:
  /// `events` is usually an `io_context`'s executor.
  AsioExecutor(Runtime& runtime, boost::asio::any_io_executor events) noexcept
      : runtime_{&runtime}, events_{std::move(events)} {}

  /// A new executor, whose handlers run one at a time and in order. One that waits keeps the others
  /// waiting. Each is still a fiber of its own. Its copies share that order.
  /// A handler's fiber is made when the handler is posted, and counts towards Options::max_fibers
  /// while it waits its turn.
  [[nodiscard]] AsioExecutor strand() const {
    AsioExecutor serial = *this;
    serial.strand_ = std::make_shared<detail::AsioStrand>(*runtime_);
    return serial;
  }

  /// Whether this is a strand, and the caller is one of its handlers.
  [[nodiscard]] bool is_held_by_caller() const noexcept {
    return strand_ && strand_->is_held_by_caller();
  }

  /// Starts `fn`, without running it or giving way. Throws as Runtime::spawn() does.
  template <class F>
  void execute(F&& fn) const {
    // The handler, and what it owns, goes before the work does.
    struct Job {
      void operator()() { handler(); }

      boost::asio::any_io_executor work;
      std::decay_t<F> handler;
    };
    Job job{boost::asio::prefer(events_, Work::tracked), std::forward<F>(fn)};
    std::optional<detail::InheritanceGuard> for_no_one_poster;
    if (detail::AsioStrandInvoker<std::decay_t<F>>)
      for_no_one_poster.emplace(detail::Inheritance{});
    if (strand_) return strand_->add(detail::AsioStep{std::in_place, std::move(job)});
    runtime_->spawn(std::move(job)).detach();
  }

  /// Whether both run handlers alike.
  bool operator==(const AsioExecutor& other) const noexcept {
    return runtime_ == other.runtime_ && strand_ == other.strand_ && events_ == other.events_;
  }

  /// @{
  /// The properties that Asio asks of an executor.
  [[nodiscard]] boost::asio::execution_context& query(
      boost::asio::execution::context_t context) const noexcept {
    return boost::asio::query(events_, context);
  }
  static constexpr auto query(boost::asio::execution::blocking_t /*property*/) noexcept {
    return boost::asio::execution::blocking_t::never;
  }
  [[nodiscard]] boost::asio::execution::outstanding_work_t query(
      boost::asio::execution::outstanding_work_t /*property*/) const noexcept {
    return static_cast<bool>(work_) ? Work{Work::tracked} : Work{Work::untracked};
  }
  [[nodiscard]] AsioExecutor require(
      boost::asio::execution::outstanding_work_t::tracked_t tracked) const {
    AsioExecutor other = *this;
    other.work_ = boost::asio::prefer(events_, tracked);
    return other;
  }
  [[nodiscard]] AsioExecutor require(
      boost::asio::execution::outstanding_work_t::untracked_t /*property*/) const {
    AsioExecutor other = *this;
    other.work_ = nullptr;
    return other;
  }
  /// @}

 private:
  using Work = boost::asio::execution::outstanding_work_t;

  Runtime* runtime_;
  boost::asio::any_io_executor events_;
  // A tracked copy of `events_`, or none. Asio may ignore a preference to untrack one again.
  boost::asio::any_io_executor work_;
  std::shared_ptr<detail::AsioStrand> strand_;
};

}  // namespace hearth
