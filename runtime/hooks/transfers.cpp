// Reads and writes of sockets and pipes. Each is tried with a flag that keeps it from waiting, so
// the descriptor's own flags never change, and nothing is read ahead.
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <climits>
#include <utility>

#include "hooks/serve.hpp"
#include "io/backend/backend.hpp"
#include "io/transfer.hpp"
#include "os/fd.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// The answer of an attempt that could not tell what the call would have done.
constexpr long undecided = LONG_MIN;

class FileTransfer {
 public:
  explicit FileTransfer(Call& call) noexcept
      : call_{call}, traits_{call.use.has_begun() ? call.use.traits() : traits_of(fd())} {
    const long number = call.number();
    is_read_ = number == SYS_read || number == SYS_readv || number == SYS_recvfrom ||
               number == SYS_recvmsg;
    if (number == SYS_recvfrom || number == SYS_sendto) flags_at_ = 3;
    if (number == SYS_recvmsg || number == SYS_sendmsg) flags_at_ = 2;
    if (flags_at_ != 0) flags_ = call.argument<int>(flags_at_);
  }

  Verdict serve() noexcept {
    if (!find_parts() || !is_served()) return Verdict::kernel;
    return call_.give_up != nullptr ? go_on_in_kernel() : serve_on_worker();
  }

 private:
  [[nodiscard]] int fd() const noexcept { return call_.argument<int>(0); }
  [[nodiscard]] bool is_socket() const noexcept { return traits_.kind == FileKind::socket; }
  [[nodiscard]] bool has_flag(int flag) const noexcept { return (flags_ & flag) != 0; }
  [[nodiscard]] bool may_wait(int fd) const noexcept {
    return !has_flag(MSG_DONTWAIT) && (call_.use.has_begun() || is_blocking(fd));
  }

  bool find_parts() noexcept {
    if (flags_at_ == 2) {
      const auto* message = call_.argument<const msghdr*>(1);
      if (!call_.can_read(message)) return false;
      parts_ = {message->msg_iov, message->msg_iovlen};
    } else if (call_.number() == SYS_readv || call_.number() == SYS_writev) {
      parts_ = {call_.argument<iovec*>(1), call_.argument<unsigned>(2)};
    } else {
      whole_ = {call_.argument<void*>(1), call_.argument<std::size_t>(2)};
      parts_ = {&whole_, 1};
    }
    if (parts_.size() > IOV_MAX || (parts_.data() != &whole_ && !call_.can_read(parts_.data())))
      return false;
    for (const iovec& part : parts_) size_ += std::min<std::size_t>(part.iov_len, INT_MAX);
    return size_ != 0 && size_ < INT_MAX / 2;
  }

  [[nodiscard]] bool is_served() const noexcept {
    if (!is_socket()) {
      return flags_at_ == 0 &&
             (traits_.kind == FileKind::pipe || traits_.kind == FileKind::eventfd);
    }
    constexpr int of_both = MSG_DONTWAIT | MSG_NOSIGNAL;
    if (!is_read_) return (flags_ & ~(of_both | MSG_MORE | MSG_EOR)) == 0;
    // A read of a seqpacket socket that may not wait can report its end and miss a last message or
    // a reset. That cannot be told from an empty message, so no second try would mend it.
    return !traits_.has_low_water_mark && !traits_.is_seqpacket &&
           (flags_ & ~(of_both | MSG_PEEK | MSG_TRUNC | MSG_CMSG_CLOEXEC | MSG_WAITALL)) == 0;
  }

  // --- Attempts ---

  // What is left of the part in which the next byte lies.
  [[nodiscard]] iovec rest() const noexcept {
    std::size_t done = call_.transferred;
    const iovec* part = parts_.data();
    for (; done >= part->iov_len; ++part) done -= part->iov_len;
    return {static_cast<char*>(part->iov_base) + done, part->iov_len - done};
  }

  [[nodiscard]] msghdr message() const noexcept {
    msghdr message{};
    message.msg_iov = parts_.data();
    message.msg_iovlen = parts_.size();
    return message;
  }

  // The program's own call, on that number and with more flags.
  [[nodiscard]] long make(int fd, int more, const std::atomic<bool>& give_up) const noexcept {
    if (flags_at_ != 0 || more == 0) {
      std::array<long, 6> arguments = call_.frame.arguments;
      arguments[0] = fd;
      if (flags_at_ != 0) arguments[flags_at_] = flags_ | more;
      return os::hearth_system_call(call_.number(), arguments.data(), &give_up);
    }
    if (parts_.size() == 1) {
      return os::system_call(is_read_ ? SYS_recvfrom : SYS_sendto, fd, parts_[0].iov_base,
                             parts_[0].iov_len, more);
    }
    msghdr all = message();
    return os::system_call(is_read_ ? SYS_recvmsg : SYS_sendmsg, fd, &all, more);
  }

  // A socket's error ends the transfer, but must stay there for the next call to report.
  [[nodiscard]] long send_rest(int fd, int more, const std::atomic<bool>& give_up) const noexcept {
    if ((os::events_now(fd, 0) & POLLERR) != 0) return 0;
    const iovec part = rest();
    return os::system_call_unless(give_up, SYS_sendto, fd, part.iov_base, part.iov_len,
                                  flags_ | more | MSG_NOSIGNAL);
  }

  // It is served if all of it is there, or nothing yet.
  [[nodiscard]] long try_to_receive_all(int fd) const noexcept {
    int unread = 0;
    os::system_call(SYS_ioctl, fd, FIONREAD, &unread);
    if (std::cmp_greater_equal(unread, size_)) return make(fd, MSG_DONTWAIT, os::never_give_up);
    return unread == 0 && os::events_now(fd, POLLIN | POLLPRI) == 0 ? -EAGAIN : undecided;
  }

  // SIGPIPE is for the kernel to send, to the right thread.
  [[nodiscard]] long try_socket(int fd) const noexcept {
    if (is_read_ && has_flag(MSG_WAITALL) && traits_.is_stream) return try_to_receive_all(fd);
    if (is_read_) return make(fd, MSG_DONTWAIT, os::never_give_up);
    if (call_.transferred != 0) return send_rest(fd, MSG_DONTWAIT, os::never_give_up);
    const long sent = make(fd, MSG_DONTWAIT | MSG_NOSIGNAL, os::never_give_up);
    return sent == -EPIPE && !has_flag(MSG_NOSIGNAL) ? undecided : sent;
  }

  // No flag keeps a write to an eventfd from waiting, but there is room for 1 as a rule.
  [[nodiscard]] long try_to_signal(int fd) const noexcept {
    const auto* value = static_cast<const std::uint64_t*>(whole_.iov_base);
    const bool is_prompt =
        !is_blocking(fd) || (whole_.iov_len == sizeof *value && call_.can_read(value) &&
                             *value == 1 && os::events_now(fd, POLLOUT) == POLLOUT);
    return is_prompt ? make(fd, 0, os::never_give_up) : undecided;
  }

  [[nodiscard]] long attempt(int fd) const noexcept {
    if (is_socket()) return try_socket(fd);
    if (!is_read_ && traits_.kind == FileKind::eventfd) return try_to_signal(fd);
    const iovec part = rest();
    const std::span<const iovec> parts = call_.transferred == 0 ? parts_ : std::span{&part, 1};
    const long result =
        is_read_ ? os::system_call(SYS_preadv2, fd, parts.data(), parts.size(), -1, 0, RWF_NOWAIT)
                 : write_without_signal(fd, parts, RWF_NOWAIT);
    return result == -EOPNOTSUPP || result == -ENOSYS || result == -EPIPE ? undecided : result;
  }

  // Sends that go together wake their receiver once.
  [[nodiscard]] long first_attempt() const noexcept {
    const bool is_plain_send = is_socket() && !is_read_ && traits_.is_stream && flags_at_ != 2 &&
                               (flags_ & ~(MSG_DONTWAIT | MSG_NOSIGNAL)) == 0 &&
                               (flags_at_ == 0 || call_.argument<const void*>(4) == nullptr);
    const msghdr all = message();
    Backend* batch = is_plain_send ? batch_for(all) : nullptr;
    const long sent = batch != nullptr ? batch->send_with_others(fd(), all) : -EAGAIN;
    return sent == -EAGAIN || sent == -EINTR || sent == -EPIPE ? attempt(fd()) : sent;
  }

  // Returns whether the call is over, as it is unless a write has more to do.
  bool count(long result) noexcept {
    if (result == undecided || result == -EAGAIN) return false;
    if (result > 0) call_.transferred += static_cast<std::size_t>(result);
    call_.result = call_.transferred != 0 ? static_cast<long>(call_.transferred) : result;
    return result <= 0 || is_read_ || call_.transferred == size_ ||
           traits_.kind == FileKind::eventfd;
  }

  Verdict end_without_more() noexcept {
    return call_.finish(call_.transferred != 0 ? static_cast<long>(call_.transferred) : -EAGAIN);
  }

  // --- Waiting ---

  void start_clock() noexcept {
    const Duration limit = traits_.timeouts[is_read_ ? 0 : 1];
    call_.is_restartable = limit == Duration::zero();
    call_.until = call_.is_restartable ? never : from_now(limit);
  }

  Verdict serve_on_worker() noexcept {
    if (call_.use.has_begun()) return wait_for_the_rest();
    if (is_socket() && is_read_) Worker::current()->running()->sending.note_input();
    // A loop that never has to wait must still stop at its deadline.
    if ((is_socket() || is_read_) && interruption() != no_error && may_wait(fd()))
      return Verdict::interrupted;
    const Edges* edges = Edges::try_of(fd());
    if (edges == nullptr) return Verdict::kernel;
    const Interest interest{fd(), is_read_ ? short{POLLIN} : short{POLLOUT}, edges->mark()};
    const long result = first_attempt();
    if (result == undecided) return Verdict::kernel;
    if (count(result)) return Verdict::done;
    if (is_read_ && !has_flag(MSG_PEEK)) note_drained(fd(), interest.since.counts[0]);
    if (!may_wait(fd())) return end_without_more();
    // No event announces room for a datagram.
    if (is_socket() && !is_read_ && !traits_.is_stream) return Verdict::kernel;
    if (!call_.use.begin(fd(), traits_))
      return call_.transferred != 0 ? Verdict::done : Verdict::kernel;
    start_clock();
    if (const auto verdict = wait(interest)) return *verdict;
    return wait_for_the_rest();
  }

  // After a hang-up or an error, a call that does not wait may answer otherwise than one that does.
  std::optional<Verdict> wait(const Interest& interest) noexcept {
    call_.is_under_way = true;
    const Edges* edges = Edges::find(interest.fd);
    if (edges == nullptr) return Verdict::kernel;
    const std::size_t side = is_read_ ? 0 : 1;
    if (is_socket() && edges->has_ended() &&
        edges->mark().counts[side] == interest.since.counts[side])
      return Verdict::kernel;
    return await(call_, {&interest, 1});
  }

  Verdict wait_for_the_rest() noexcept {
    for (;;) {
      Interest interest{-1, is_read_ ? short{POLLIN} : short{POLLOUT}, {}};
      const long result = call_.use.with_number([&](int fd) {
        interest.fd = fd;
        if (const Edges* edges = fd >= 0 ? Edges::try_of(fd) : nullptr)
          interest.since = edges->mark();
        return attempt(fd);
      });
      if (result == undecided) return Verdict::kernel;
      if (count(result)) return Verdict::done;
      if (result > 0) {
        if (traits_.is_unix) start_clock();  // whose limit is on each stall
        continue;
      }
      if (call_.until != never && current_time() >= call_.until) return end_without_more();
      if (const auto verdict = wait(interest)) return *verdict;
    }
  }

  Verdict go_on_in_kernel() noexcept {
    const std::atomic<bool>& give_up = *call_.give_up;
    if (!give_up) call_.use.hold();
    for (;;) {
      const int fd = call_.use.with_number([](int present) { return present; });
      long result = 0;
      if (call_.transferred == 0) {
        result = make(fd, 0, give_up);
        return result == -EINTR && give_up ? Verdict::interrupted : call_.finish(result);
      }
      const iovec part = rest();
      result = is_socket()
                   ? send_rest(fd, 0, give_up)
                   : os::system_call_unless(give_up, SYS_write, fd, part.iov_base, part.iov_len);
      if (count(result) || std::cmp_not_equal(result, part.iov_len)) return end_without_more();
    }
  }

  Call& call_;
  FileTraits traits_;
  bool is_read_ = false;
  std::size_t flags_at_ = 0;  // which argument has them, if any
  int flags_ = 0;
  iovec whole_{};
  std::span<iovec> parts_;
  std::size_t size_ = 0;
};

}  // namespace

// After a system call the processor mispredicts each return, so it is made from few frames.
[[gnu::flatten]] Verdict serve_transfer(Call& call) noexcept { return FileTransfer{call}.serve(); }

}  // namespace hearth::detail
