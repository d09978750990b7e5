// tcp-rr with no tasks at all, as the limit: a pinned loop on each worker serves both ends of its
// own connections, and moves nothing.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <deque>
#include <span>
#include <utility>

#include "peers/native/deferred_ring.hpp"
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
  DeferredRing ring;
  const auto take_turn = [&](End& end, bool speaks) {
    if (speaks) {
      io_uring_sqe* send = ring.next(0);
      io_uring_prep_send(send, end.fd, end.buffer.data(), 1, 0);
      send->flags |= IOSQE_CQE_SKIP_SUCCESS;
    }
    io_uring_sqe* receive = ring.next(reinterpret_cast<std::uintptr_t>(&end));
    io_uring_prep_recv(receive, end.fd, end.buffer.data(), end.buffer.size(), 0);
    receive->ioprio |= DeferredRing::poll_first;
  };
  for (End& end : ends) take_turn(end, end.client != nullptr);
  for (;;) {
    ring.submit_and_wait([&](std::uint64_t tag, int result) {
      auto* end = reinterpret_cast<End*>(tag);  // NOLINT(performance-no-int-to-ptr)
      if (end == nullptr || result != 1) std::abort();
      end->heard();
      take_turn(*end, true);
    });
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
