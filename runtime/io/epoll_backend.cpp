// The epoll back end, edge-triggered.
//
// A descriptor is registered with each worker on which a fiber waits for it, so its events fall due
// where the fiber last ran. A registration that has been left behind removes itself when its events
// go unheard. Events carry a number and a serial, never a pointer, so one that arrives after a
// close is harmless.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <memory>
#include <new>
#include <unordered_map>

#include "io/backend.hpp"
#include "io/epoll_set.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"

namespace hearth::detail {
namespace {

constexpr std::uint64_t interrupt_key = ~std::uint64_t{0};
constexpr std::array<std::uint32_t, 2> events_for{EPOLLIN | EPOLLRDHUP | EPOLLPRI, EPOLLOUT};

struct Interest {
  struct Side {
    Waiter* waiter = nullptr;
    bool ready = false;  // an edge came while nobody was waiting
  };

  std::uint32_t serial = 0;
  std::uint32_t events = 0;  // as registered
  // A short read shows that a stream is empty, unless it stopped at the end or at urgent data.
  bool short_reads_mislead = false;
  std::array<Side, 2> sides;
};

class EpollBackend final : public Backend {
 public:
  EpollBackend() {
    if (set_->fd() >= 0) interrupts_ = os::make_eventfd();
    if (!interrupts_ ||
        set_->control(EPOLL_CTL_ADD, interrupts_.get(), EPOLLIN, interrupt_key) < 0) {
      const int error = os::last_error();
      os::fail(error, "cannot create a worker's epoll set (each takes two descriptors)");
    }
  }

  std::errc wait_ready(Descriptor& descriptor, Direction direction) noexcept override {
    return await(descriptor, direction, false);
  }

  IoResult receive(Descriptor& socket, std::span<std::byte> buffer,
                   policy::Outlook /*outlook*/) noexcept override {
    if (std::exchange(socket.drained, false)) {
      const std::errc error = await(socket, Direction::read, true);
      if (error != no_error) return failure(error);
    }
    return receive_now(socket, buffer);
  }

  IoResult send(Descriptor& socket, std::span<const std::byte> data,
                policy::Outlook /*outlook*/) noexcept override {
    return send_now(socket, data);
  }

  IoResult perform(const FileRequest& request) override { return perform_blocking(request); }

  void wait(Duration limit) noexcept override {
    const os::Timeout timeout{limit};
    if (has_pwait2_) {
      const long count = os::checked(::syscall(SYS_epoll_pwait2, set_->fd(), events_.data(),
                                               events_.size(), timeout.get(), nullptr, 0));
      fetched_ = count > 0 ? static_cast<std::size_t>(count) : 0;
      has_pwait2_ = count != -ENOSYS && count != -EPERM;
    } else {  // before Linux 5.11, epoll's own timeouts are whole milliseconds
      pollfd whole_set{set_->fd(), POLLIN, 0};
      if (::ppoll(&whole_set, 1, timeout.get(), nullptr) > 0) fetch();
    }
  }

  void interrupt() noexcept override { os::signal_eventfd(interrupts_); }

  [[nodiscard]] bool may_have_work(Instant now) const noexcept override {
    return now - fetched_at_.load(std::memory_order_relaxed) >= tuning::takeover_period;
  }

 private:
  // Registering reports whatever is ready already, so no edge before it matters.
  std::errc subscribe(Interest& interest, Descriptor& descriptor,
                      std::uint32_t events) const noexcept {
    const std::uint64_t key =
        (std::uint64_t{descriptor.serial()} << 32U) | static_cast<std::uint32_t>(descriptor.fd());
    if (!descriptor.leave_on_close(set_)) return std::errc::not_enough_memory;
    events |= interest.events;
    long result = -EEXIST;
    if (interest.events == 0) result = set_->control(EPOLL_CTL_ADD, descriptor.fd(), events, key);
    if (result == -EEXIST) result = set_->control(EPOLL_CTL_MOD, descriptor.fd(), events, key);
    if (result < 0) return error_of(result);
    interest.events = events;
    return no_error;
  }

  // `after_short_read`: the caller has not seen -EAGAIN, and only expects that it would.
  std::errc await(Descriptor& descriptor, Direction direction, bool after_short_read) noexcept {
    std::unique_lock lock{lock_};
    Interest* interest = nullptr;
    try {
      interest = &interests_[descriptor.fd()];
    } catch (const std::bad_alloc&) {
      return std::errc::not_enough_memory;
    }
    if (interest->serial != descriptor.serial()) {
      *interest = {};
      interest->serial = descriptor.serial();
    }
    const auto which = static_cast<unsigned>(direction);
    Interest::Side& side = interest->sides[which];
    if (std::exchange(side.ready, false) || (after_short_read && interest->short_reads_mislead)) {
      return no_error;
    }
    if ((interest->events & events_for[which]) == 0) {
      const std::errc error = subscribe(*interest, descriptor, events_for[which]);
      if (error != no_error) return error;
    }

    Waiter self;
    side.waiter = &self;
    operations_.fetch_add(1, std::memory_order_relaxed);
    lock.unlock();
    const std::errc error = descriptor.block(direction, self);
    lock.lock();
    if (std::exchange(side.waiter, nullptr) != nullptr) {
      operations_.fetch_sub(1, std::memory_order_relaxed);
    } else if (error != no_error) {
      side.ready = true;  // this call took an edge, and will not act on it
    }
    return error;
  }

  void fetch() noexcept {
    const int count = ::epoll_wait(set_->fd(), events_.data(), int{batch}, 0);
    fetched_ = count > 0 ? static_cast<std::size_t>(count) : 0;
  }

  bool harvest(Effort effort, Instant now, Instant horizon) noexcept override {
    if (fetched_ == 0) {
      const Instant due = fetched_at_.load(std::memory_order_relaxed) + tuning::busy_poll_period;
      if (!is_in_use() || (effort == Effort::thrifty && horizon < due)) return false;
      fetch();
    }
    fetched_at_.store(now, std::memory_order_relaxed);
    for (const epoll_event& event : std::span{events_}.first(std::exchange(fetched_, 0))) {
      if (event.data.u64 != interrupt_key) dispatch(event.data.u64, event.events);
    }
    return true;
  }

  void dispatch(std::uint64_t key, std::uint32_t events) noexcept {
    std::array<Wakeup, 2> wakeups;
    const std::lock_guard lock{lock_};
    const auto fd = static_cast<int>(static_cast<std::uint32_t>(key));
    const auto found = interests_.find(fd);
    if (found == interests_.end() || found->second.serial != key >> 32U) return;
    Interest& interest = found->second;
    interest.short_reads_mislead |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI)) != 0;
    bool heard = false;
    for (unsigned which = 0; which < 2; ++which) {
      Interest::Side& side = interest.sides[which];
      heard |= side.waiter != nullptr;
      if ((events & (events_for[which] | EPOLLHUP | EPOLLERR)) == 0) continue;
      if (Waiter* waiter = std::exchange(side.waiter, nullptr)) {
        operations_.fetch_sub(1, std::memory_order_relaxed);
        wakeups[which].claim(*waiter);
      } else {
        heard |= !std::exchange(side.ready, true);
      }
    }
    if (!heard && interest.events != 0) {
      set_->remove(fd);  // the number may have been closed meanwhile, and then this merely fails
      interest.events = 0;
    }
  }

  static constexpr unsigned batch = 256;

  std::shared_ptr<const EpollSet> set_ = std::make_shared<EpollSet>();
  os::Fd interrupts_;
  std::atomic<Instant> fetched_at_{};

  SpinLock lock_;  // guards the interests, which are reused with their numbers and never erased
  std::unordered_map<int, Interest> interests_;

  // Under the harvest lock.
  bool has_pwait2_ = true;
  std::size_t fetched_ = 0;
  std::array<epoll_event, batch> events_{};
};

}  // namespace

std::unique_ptr<Backend> make_epoll_backend() { return std::make_unique<EpollBackend>(); }

}  // namespace hearth::detail
