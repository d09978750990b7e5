// The io_uring back end. Requests queue up as fibers block, and go to the kernel together.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "io/backend.hpp"
#include "io/ring.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

using namespace std::chrono_literals;

// While other fibers are ready, requests wait this long, or for this many, to share a system call.
// `tcp-rr`.
constexpr Duration submit_delay = 20us;
constexpr unsigned submit_batch = 32;

// How soon a parked worker tries again when the kernel would not take its requests.
constexpr Duration submit_retry = 1ms;

constexpr std::uint16_t poll_first = 1;  // IORING_RECVSEND_POLL_FIRST

// Any other tag is the address of an Operation.
constexpr std::uint64_t ignored_tag = 0;
constexpr std::uint64_t interrupt_tag = 1;

// A request in flight, on the stack of the fiber that made it.
struct Operation {
  explicit Operation(Waiter& first) noexcept : waiter{&first} {}

  [[nodiscard]] std::uint64_t tag() const noexcept {
    return reinterpret_cast<std::uintptr_t>(this);
  }

  void complete(std::int32_t outcome) noexcept {
    Wakeup wakeup;
    const std::lock_guard guard{lock};
    result = outcome;
    done = true;
    wakeup.claim(*waiter);
  }

  SpinLock lock;
  bool done = false;
  std::int32_t result = 0;
  Waiter* waiter;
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

  IoResult receive(Descriptor& socket, std::span<std::byte> buffer) noexcept override {
    return submit_and_wait(&socket, Direction::read, [&](io_uring_sqe* request) {
      io_uring_prep_recv(request, socket.fd(), buffer.data(), buffer.size(), 0);
      if (socket.drained && ring_.can_poll_first()) request->ioprio |= poll_first;
    });
  }

  IoResult send(Descriptor& socket, std::span<const std::byte> data, bool batch) noexcept override {
    if (!batch) return send_now(socket, data);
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
    if (ring_.unsubmitted() != 0) ring_.submit();
    const bool refused = ring_.unsubmitted() != 0 || !watching_interrupts_;
    ring_.wait(refused ? std::min(limit, submit_retry) : limit);
  }

  void interrupt() noexcept override { os::signal_eventfd(interrupts_); }

  [[nodiscard]] bool may_have_work(Instant /*now*/) const noexcept override {
    return ring_.has_completions() || ring_.unsubmitted() != 0;
  }

 private:
  template <class Prepare>
  void push(std::uint64_t tag, Prepare prepare) noexcept {
    if (ring_.push(tag, prepare)) [[likely]] {
      return;
    }
    do {
      interrupt();
      Worker::current()->yield();
    } while (!ring_.push(tag, prepare));
    interrupt();  // this fiber may have moved, and the ring's owner parked
  }

  // An interrupted request is cancelled and then still waited for, since the kernel holds its
  // buffer until then, and it may turn out to have transferred data.
  template <class Prepare>
  IoResult submit_and_wait(Descriptor* descriptor, Direction direction, Prepare prepare) noexcept {
    Waiter first;
    Operation operation{first};
    operations_.fetch_add(1, std::memory_order_relaxed);
    push(operation.tag(), prepare);
    const std::errc interruption = descriptor != nullptr
                                       ? descriptor->block(direction, first)
                                       : block(first, Interrupt::cancel_or_deadline);

    std::unique_lock lock{operation.lock};
    if (!operation.done) {
      Waiter second;
      operation.waiter = &second;
      lock.unlock();
      // The ring is in order, so this cannot hit a later request that has the same address.
      push(ignored_tag, [&](io_uring_sqe* request) {
        io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, request, -1, &operation, 0, 0);
      });
      ring_.submit();
      if (ring_.unsubmitted() != 0) interrupt();  // its owner will try again
      static_cast<void>(block(second, Interrupt::none));
    }
    const IoResult result = operation.result;
    if (result != -ECANCELED && result != -EINTR && result != -EAGAIN) return result;
    return interruption != no_error ? failure(interruption) : -EAGAIN;
  }

  bool harvest(Effort effort, Instant now, Instant horizon) noexcept override {
    bool worked = false;
    if (const unsigned queued = ring_.unsubmitted(); queued != 0) {
      submit_by_ = std::min(submit_by_, now + submit_delay);
      if (effort == Effort::thorough || queued >= submit_batch || horizon >= submit_by_) {
        ring_.submit();
        worked = true;
      }
    }
    if (ring_.unsubmitted() == 0) submit_by_ = never;

    std::array<Ring::Completion, 32> room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    while (ring_.has_completions()) {
      const std::span<Ring::Completion> batch = ring_.harvest(room);
      if (batch.empty()) break;
      for (const Ring::Completion& completion : batch) dispatch(completion);
      worked = true;
    }
    return worked;
  }

  void dispatch(const Ring::Completion& completion) noexcept {
    if (completion.tag == interrupt_tag) {
      watching_interrupts_ = (completion.flags & IORING_CQE_F_MORE) != 0;
    } else if (completion.tag != ignored_tag) {
      operations_.fetch_sub(1, std::memory_order_relaxed);
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      reinterpret_cast<Operation*>(completion.tag)->complete(completion.result);
    }
  }

  Ring ring_;
  os::Fd interrupts_;
  // Under the harvest lock.
  bool watching_interrupts_ = false;
  Instant submit_by_ = never;
};

}  // namespace

std::unique_ptr<Backend> make_uring_backend(unsigned entries) {
  return std::make_unique<UringBackend>(entries);
}

}  // namespace hearth::detail
