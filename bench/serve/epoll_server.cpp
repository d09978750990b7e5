// The limit for a server that waits in epoll: an edge-triggered loop on each CPU, with no tasks.
// The first accepts, and deals the connections round.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <thread>

#include "os/fd.hpp"
#include "serve/cpus.hpp"
#include "serve/servers.hpp"

namespace bench::serve {
namespace {

struct Polled {
  // Returns false when the connection is over. A short read has emptied the socket, unless the peer
  // has closed.
  bool advance(bool peer_closed) {
    for (bool may_read = true;;) {
      while (!unsent.empty()) {
        const long sent = ::send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
        if (sent < 0) return errno == EAGAIN;
        unsent = unsent.subspan(static_cast<std::size_t>(sent));
      }
      inbox.drop_whole();
      if (!may_read) return true;
      const std::span<std::byte> room = inbox.room();
      const long count = ::recv(socket.get(), room.data(), room.size(), 0);
      if (count <= 0) return count < 0 && errno == EAGAIN;
      unsent = inbox.add(static_cast<std::size_t>(count));
      may_read = peer_closed || count == std::ssize(room);
    }
  }

  hearth::detail::os::Fd socket;
  Inbox inbox{};
  std::span<const std::byte> unsent{};
};

void subscribe(int epoll, int fd, Polled* connection) {
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                    .data = {.ptr = connection}};
  ::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

[[noreturn]] void poll_for_ever(int own, std::span<const int> all) {
  std::size_t accepted = 0;
  for (std::array<epoll_event, 256> events{};;) {
    const int count = std::max(0, ::epoll_wait(own, events.data(), int{events.size()}, -1));
    for (const epoll_event& event : std::span{events}.first(static_cast<unsigned>(count))) {
      if (std::unique_ptr<Polled> connection{static_cast<Polled*>(event.data.ptr)}) {
        if (connection->advance((event.events & EPOLLRDHUP) != 0))
          std::ignore = connection.release();
        continue;
      }
      for (int fd = 0; (fd = ::accept4(listener_fd, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
        subscribe(all[accepted++ % all.size()], fd, new Polled{hearth::detail::os::Fd{fd}});
      }
    }
  }
}

}  // namespace

void serve_on_bare_epoll() {
  std::vector<int> sets(own_cpus().size());
  for (int& set : sets) set = ::epoll_create1(0);
  hearth::detail::os::set_nonblocking(listener_fd, true);
  subscribe(sets.front(), listener_fd, nullptr);
  for (const int set : sets) std::thread{[set, &sets] { poll_for_ever(set, sets); }}.detach();
  run_until_input_ends();
}

}  // namespace bench::serve
