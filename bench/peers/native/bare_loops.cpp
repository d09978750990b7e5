// tcp-rr with no tasks at all, as the limit: a pinned loop on each worker serves both ends of its
// own connections, and moves nothing.
#include <liburing.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <deque>
#include <span>
#include <utility>

#include "peers/native/peers.hpp"

namespace bench {
namespace {

struct End {
  void heard() {
    if (client == nullptr) return state.walk();
    const Instant now = Clock::now();
    client->answered(std::exchange(sent, now), now);
  }

  int fd;
  Client* client;  // null at the server's end
  WorkingSet& state;
  Instant sent{};
  std::array<std::byte, 64> buffer{};
};

using Ends = std::deque<End>;

[[noreturn]] void run_loops(Stage& stage, void (*loop)(Ends&)) {
  const Job& job = stage.job;
  if (job.program != "tcp-rr" || job.work != Duration::zero() || job.interval != Duration::zero()) {
    throw Unsupported{"a bare loop runs only tcp-rr, in a closed loop"};
  }
  std::vector<Ends> shares(std::min(job.workers, job.count));
  for (unsigned i = 0; i < job.count; ++i) {
    const std::array<int, 2> fds = open_link(Link::tcp);
    WorkingSet& state = stage.make_state(job.state);
    shares[i % shares.size()].push_back({fds[0], &stage.tally.add_client(), state});
    shares[i % shares.size()].push_back({fds[1], nullptr, state});
  }
  measure(stage, [&] {
    for (unsigned w = 0; w < shares.size(); ++w) {
      std::thread{[&shares, loop, w] {
        confine(w, 1);
        loop(shares[w]);
      }}.detach();
    }
  });
}

void uring_loop(Ends& ends) {
  constexpr unsigned single_issuer_deferred = (1U << 12U) | (1U << 13U);  // Linux 6.1
  constexpr std::uint16_t poll_first = 1;
  io_uring ring{};
  if (io_uring_queue_init(4096, &ring, single_issuer_deferred) < 0) {
    std::cerr << "it needs the io_uring of Linux 6.1\n";
    std::_Exit(cannot_run);
  }
  const auto next_request = [&] {
    if (io_uring_sq_space_left(&ring) == 0) io_uring_submit(&ring);
    return io_uring_get_sqe(&ring);
  };
  const auto take_turn = [&](End& end, bool speaks) {
    if (speaks) {
      io_uring_sqe* send = next_request();
      io_uring_prep_send(send, end.fd, end.buffer.data(), 1, 0);
      send->user_data = 0;
      send->flags |= IOSQE_CQE_SKIP_SUCCESS;
    }
    io_uring_sqe* receive = next_request();
    io_uring_prep_recv(receive, end.fd, end.buffer.data(), end.buffer.size(), 0);
    receive->ioprio |= poll_first;
    io_uring_sqe_set_data(receive, &end);
  };
  for (End& end : ends) take_turn(end, end.client != nullptr);
  for (std::array<io_uring_cqe*, 256> done{};;) {
    io_uring_submit_and_wait(&ring, 1);
    const unsigned count = io_uring_peek_batch_cqe(&ring, done.data(), done.size());
    for (const io_uring_cqe* completion : std::span{done}.first(count)) {
      auto* end = static_cast<End*>(io_uring_cqe_get_data(completion));
      if (end == nullptr || completion->res != 1) std::abort();
      end->heard();
      take_turn(*end, true);
    }
    io_uring_cq_advance(&ring, count);
  }
}

void epoll_loop(Ends& ends) {
  const int epoll = ::epoll_create1(EPOLL_CLOEXEC);
  for (End& end : ends) {
    epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.ptr = &end}};
    ::epoll_ctl(epoll, EPOLL_CTL_ADD, end.fd, &event);
    if (end.client != nullptr) ::send(end.fd, end.buffer.data(), 1, 0);
  }
  for (std::array<epoll_event, 256> events{};;) {
    const int count = ::epoll_wait(epoll, events.data(), int{events.size()}, -1);
    for (const epoll_event& event :
         std::span{events}.first(static_cast<unsigned>(std::max(count, 0)))) {
      End& end = *static_cast<End*>(event.data.ptr);
      if (::recv(end.fd, end.buffer.data(), end.buffer.size(), 0) != 1) std::abort();
      end.heard();
      ::send(end.fd, end.buffer.data(), 1, 0);
    }
  }
}

}  // namespace

void run_on_bare_uring(Stage& stage) { run_loops(stage, uring_loop); }
void run_on_bare_epoll(Stage& stage) { run_loops(stage, epoll_loop); }

}  // namespace bench
