#include <atomic>
#include <exception>
#include <hearth/runtime.hpp>
#include <system_error>

#include "api/settings.hpp"
#include "io/backend.hpp"
#include "os/error.hpp"
#include "sched/scheduler.hpp"
#include "sched/worker.hpp"

namespace hearth {
namespace {

using detail::Scheduler;

// Some kernels charge rings to the limit on locked memory, under which small ones may still fit.
constexpr unsigned ring_entries = 256;
constexpr unsigned small_ring_entries = 16;

// Terminating inside the handler lets the C++ runtime print the exception's type too.
[[noreturn]] void report_and_terminate(const std::exception_ptr& exception) noexcept {
  const std::string prefix = "a fiber ended with an exception that nobody joined";
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    detail::os::die(prefix + ": " + error.what());
  } catch (...) {
    detail::os::die(prefix);
  }
}

std::unique_ptr<Scheduler> start_on_uring(Scheduler::Config config) {
  try {
    config.make_poller = [] { return detail::make_uring_backend(ring_entries); };
    return std::make_unique<Scheduler>(config);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::not_enough_memory) throw;
  }
  config.make_poller = [] { return detail::make_uring_backend(small_ring_entries); };
  return std::make_unique<Scheduler>(config);
}

std::string without_prefix(const std::exception& error) {
  constexpr std::string_view prefix = "hearth: ";
  const std::string_view text = error.what();
  return std::string{text.substr(text.starts_with(prefix) ? prefix.size() : 0)};
}

std::string describe_workers(const detail::Plan& plan, unsigned refused_pins) {
  const std::size_t count = plan.threads.size();
  const std::string text = std::to_string(count) + (count == 1 ? " worker (" : " workers (") +
                           plan.why_this_many + "), ";
  if (!plan.pinned) return text + "unpinned (" + plan.why_unpinned + ")";
  if (refused_pins == 0) return text + "pinned";
  return text + std::to_string(refused_pins) + " unpinned (the system refused)";
}

}  // namespace

Runtime::Runtime(const Options& options) : Runtime{options, detail::Clock{}} {}

Runtime::Runtime(const Options& options, const detail::Clock& clock) {
  const detail::Settings settings = detail::settings_from(options);
  const detail::Machine real =
      settings.machine.is_real() ? settings.machine : detail::Machine::discover();
  const auto refused_pins = std::make_shared<std::atomic<unsigned>>(0);
  Scheduler::Config config{
      .threads = settings.plan.threads,
      .policy = settings.policy,
      .stack_class = settings.stack_class,
      .on_unhandled_exception = std::make_shared<Scheduler::ExceptionHandler::element_type>(
          options.on_unhandled_exception ? options.on_unhandled_exception : report_and_terminate),
      .clock = clock,
      .settle_thread =
          [real, refused_pins, pin = settings.plan.pinned](const detail::HardwareThread& thread) {
            if (pin && real.pin(thread.cpu)) return;
            if (pin) ++*refused_pins;
            real.unpin();
          },
      .make_poller = detail::make_epoll_backend,
      .blocking_pool = std::make_shared<detail::BlockingPool>(options.blocking_threads,
                                                              [real] { real.unpin(); }),
  };

  if (settings.io != IoBackend::epoll) {
    try {
      scheduler_ = start_on_uring(config);
    } catch (const std::system_error& error) {
      if (settings.io) {
        throw std::system_error{error.code(), "hearth: " + settings.io_setting +
                                                  " is uring, which does not work here (" +
                                                  without_prefix(error) +
                                                  "); choose epoll, or leave it unset"};
      }
      io_note_ = " (" + without_prefix(error) + ")";
      *refused_pins = 0;
    }
  }
  if (!scheduler_) {
    io_backend_ = IoBackend::epoll;
    scheduler_ = std::make_unique<Scheduler>(std::move(config));
  }
  workers_note_ = describe_workers(settings.plan, *refused_pins);
}

Runtime::~Runtime() {
  if (scheduler_->is_in_forked_child()) {
    // Its threads do not exist here, and its locks may be held for ever.
    [[maybe_unused]] const Scheduler* abandoned = scheduler_.release();
    return;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
  }
  const detail::Worker* worker = detail::Worker::current();
  if (worker != nullptr && &worker->scheduler() == scheduler_.get()) {
    detail::os::die("a Runtime was destroyed by one of its own fibers, and would wait for itself");
  }
  scheduler_->drain();
  scheduler_->config().blocking_pool->stop();
}

unsigned Runtime::workers() const noexcept { return scheduler_->topology().workers(); }

Policy Runtime::policy() const noexcept { return scheduler_->policy(); }

void Runtime::set_policy(const Policy& policy) noexcept {
  scheduler_->set_policy(policy);
  if (detail::Worker* worker = detail::Worker::current()) worker->adopt_policy();
}

IoBackend Runtime::io_backend() const noexcept { return io_backend_; }

std::string Runtime::describe() const {
  return workers_note_ + "; policy " + policy().to_string() + "; I/O on " +
         (io_backend_ == IoBackend::uring ? "io_uring" : "epoll") + io_note_;
}

Stats Runtime::stats() const noexcept { return scheduler_->stats(); }

}  // namespace hearth
