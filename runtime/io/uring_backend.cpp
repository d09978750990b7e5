// The io_uring back end. Requests queue up as fibers block, and go to the kernel together.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "io/backend.hpp"
#include "io/held_receives.hpp"
#include "io/operation.hpp"
#include "io/ring.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

using namespace std::chrono_literals;

// How soon a parked worker tries again when the kernel would not take its requests.
constexpr Duration submit_retry = 1ms;

constexpr std::uint16_t poll_first = 1;  // IORING_RECVSEND_POLL_FIRST

// Any other tag is the address of an Operation.
constexpr std::uint64_t ignored_tag = 0;
constexpr std::uint64_t interrupt_tag = 1;

struct Receive {
  void operator()(io_uring_sqe* request) const noexcept {
    io_uring_prep_recv(request, socket.fd(), buffer.data(), buffer.size(), 0);
    if (socket.drained && ring.can_poll_first()) request->ioprio |= poll_first;
  }

  const Ring& ring;
  const Descriptor& socket;
  std::span<std::byte> buffer;
};

class UringBackend final : public Backend {
 public:
  explicit UringBackend(unsigned entries) : ring_{entries}, interrupts_{os::make_eventfd()} {
    if (!interrupts_) {
      const int error = os::last_error();
      os::fail(error, "cannot create a worker's eventfd");
    }
  }

  std::errc wait_ready(Descriptor& descriptor, Direction direction) noexcept override {
    const IoResult result = submit_and_wait(&descriptor, direction, [&](io_uring_sqe* request) {
      io_uring_prep_poll_add(request, descriptor.fd(),
                             direction == Direction::read ? POLLIN : POLLOUT);
    });
    return result < 0 && result != -EAGAIN ? error_of(result) : descriptor.interruption();
  }

  IoResult receive(Descriptor& socket, std::span<std::byte> buffer,
                   policy::Outlook outlook) noexcept override {
    const bool holds = socket.drained && can_hold(outlook);
    return start_and_wait(&socket, Direction::read, [&](Operation& operation) {
      if (holds) return held_.hold({&operation, &socket, buffer, current_time()});
      push(operation.tag(), Receive{ring_, socket, buffer});
    });
  }

  IoResult send(Descriptor& socket, std::span<const std::byte> data,
                policy::Outlook outlook) noexcept override {
    if (!outlook.may_batch || (!outlook.others_follow && ring_.unsubmitted() == 0))
      return send_now(socket, data);
    return submit_and_wait(&socket, Direction::write, [&](io_uring_sqe* request) {
      io_uring_prep_send(request, socket.fd(), data.data(), data.size(), MSG_NOSIGNAL);
    });
  }

  IoResult perform(const FileRequest& file) override {
    return submit_and_wait(nullptr, Direction::read, [&](io_uring_sqe* request) {
      switch (file.kind) {
        case FileRequest::Kind::open:
          return io_uring_prep_openat(request, AT_FDCWD, static_cast<const char*>(file.data),
                                      file.open_flags, file.size);
        case FileRequest::Kind::read:
          return io_uring_prep_read(request, file.fd, const_cast<void*>(file.data), file.size,
                                    file.offset);
        case FileRequest::Kind::write:
          return io_uring_prep_write(request, file.fd, file.data, file.size, file.offset);
        case FileRequest::Kind::sync:
          return io_uring_prep_fsync(request, file.fd, 0);
      }
    });
  }

  void wait(Duration limit) noexcept override {
    if (!watching_interrupts_) {
      watching_interrupts_ = ring_.push(interrupt_tag, [this](io_uring_sqe* request) {
        io_uring_prep_poll_add(request, interrupts_.get(), POLLIN);
        request->len = IORING_POLL_ADD_MULTI;
      });
    }
    if (has_requests()) submit();
    const bool refused = has_requests() || !watching_interrupts_;
    ring_.wait(refused ? std::min(limit, submit_retry) : limit);
  }

  void interrupt() noexcept override { os::signal_eventfd(interrupts_); }

  [[nodiscard]] bool may_have_work(Instant /*now*/) const noexcept override {
    return ring_.has_completions() || has_requests();
  }

 private:
  template <class Prepare>
  void push(std::uint64_t tag, Prepare prepare) noexcept {
    if (ring_.push(tag, prepare)) [[likely]] {
      return;
    }
    do {
      interrupt();
      fiber_worker()->yield();
    } while (!ring_.push(tag, prepare));
    interrupt();  // this fiber may have moved, and the ring's owner parked
  }

  [[nodiscard]] bool has_requests() const noexcept {
    return ring_.unsubmitted() != 0 || !held_.empty();
  }

  // Whether the socket will be asked soon enough, and no system call is due that it could share.
  [[nodiscard]] bool can_hold(policy::Outlook outlook) const noexcept {
    return (outlook.will_spin && !has_requests() && !ring_.has_completions()) ||
           (outlook.has_few_long_runs && !held_.full() && ring_.unsubmitted() == 0);
  }

  // Receives that were first held at `cutoff` or later stay so.
  void submit(Instant cutoff = never) noexcept {
    if (!held_.empty()) {
      held_.release(cutoff, [this](const HeldReceives::Entry& held) {
        return ring_.push(held.operation->tag(), Receive{ring_, *held.socket, held.buffer});
      });
    }
    if (ring_.unsubmitted() != 0) ring_.submit();
    if (ring_.unsubmitted() == 0) submit_by_ = never;
  }

  template <class Prepare>
  IoResult submit_and_wait(Descriptor* descriptor, Direction direction, Prepare prepare) noexcept {
    return start_and_wait(descriptor, direction,
                          [&](const Operation& operation) { push(operation.tag(), prepare); });
  }

  // An interrupted request is cancelled and then still waited for, since the kernel holds its
  // buffer until then, and it may turn out to have transferred data.
  template <class Start>
  IoResult start_and_wait(Descriptor* descriptor, Direction direction, Start start) noexcept {
    Waiter first;
    Operation operation{first};
    operations_.fetch_add(1, std::memory_order_relaxed);
    start(operation);
    const std::errc interruption =
        descriptor != nullptr ? descriptor->block(direction, first)
                              : block(Awaiting::file, first, Interrupt::cancel_or_deadline);

    if (interruption != no_error && held_.take_back(operation)) {
      operations_.fetch_sub(1, std::memory_order_relaxed);
      return failure(interruption);
    }
    if (Waiter second; operation.redirect_to(second)) {
      // The ring is in order, so this cannot hit a later request that has the same address.
      push(ignored_tag, [&](io_uring_sqe* request) {
        io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, request, -1, &operation, 0, 0);
      });
      ring_.submit();
      if (ring_.unsubmitted() != 0) interrupt();  // its owner will try again
      static_cast<void>(block(Awaiting::close, second, Interrupt::none));
    }
    const IoResult result = operation.result;
    if (result != -ECANCELED && result != -EINTR && result != -EAGAIN) return result;
    return interruption != no_error ? failure(interruption) : -EAGAIN;
  }

  bool harvest(Effort effort, Instant now, Instant horizon) noexcept override {
    // Fibers that are ready already may add their requests to the same system call.
    const bool found = dispatch_all();
    if (!has_requests()) return found;
    const bool goes_idle = effort == Effort::thorough && !found;
    const bool is_helper = effort == Effort::prompt || effort == Effort::forced;
    if (ring_.unsubmitted() == 0 && (goes_idle || is_helper || horizon - now >= tuning::long_run)) {
      submit_by_ = never;
      return (goes_idle ? attempt_held() : tend_held(effort, now)) || found;
    }
    if (effort == Effort::prompt) return found;
    submit_by_ = std::min(submit_by_, now + tuning::submit_delay);
    if (!goes_idle && effort != Effort::forced && ring_.unsubmitted() < tuning::submit_batch &&
        horizon < submit_by_) {
      return found;
    }
    submit();
    dispatch_all();
    return true;
  }

  // While the worker is busy. It may poll within a run, and helpers at every look.
  bool tend_held(Effort effort, Instant now) noexcept {
    if (now < attempt_at_) return false;
    attempt_at_ = now + tuning::long_run;
    attempt_held();
    if (effort != Effort::prompt) submit(now - tuning::hold_limit);
    return true;
  }

  bool attempt_held() noexcept {
    return held_.attempt([this](Operation& operation, IoResult result) {
      finish(operation, static_cast<std::int32_t>(result));
    });
  }

  void finish(Operation& operation, std::int32_t result) noexcept {
    operations_.fetch_sub(1, std::memory_order_relaxed);
    operation.complete(result);
  }

  bool dispatch_all() noexcept {
    bool any = false;
    for (std::array<Ring::Completion, 32> room; ring_.has_completions(); any = true) {
      const std::span<Ring::Completion> batch = ring_.harvest(room);
      if (batch.empty()) break;
      for (const Ring::Completion& completion : batch) dispatch(completion);
    }
    return any;
  }

  void dispatch(const Ring::Completion& completion) noexcept {
    if (completion.tag == interrupt_tag) {
      watching_interrupts_ = (completion.flags & IORING_CQE_F_MORE) != 0;
    } else if (completion.tag != ignored_tag) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      finish(*reinterpret_cast<Operation*>(completion.tag), completion.result);
    }
  }

  Ring ring_;
  HeldReceives held_;
  os::Fd interrupts_;
  // Under the harvest lock.
  bool watching_interrupts_ = false;
  Instant submit_by_ = never;
  Instant attempt_at_;
};

}  // namespace

std::unique_ptr<Backend> make_uring_backend(unsigned entries) {
  return std::make_unique<UringBackend>(entries);
}

}  // namespace hearth::detail
