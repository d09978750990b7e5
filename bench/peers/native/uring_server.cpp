// The limit for a server that waits in io_uring: a deferred ring on each CPU, with no tasks. The
// first accepts, and deals the connections round.
#include <liburing.h>
#include <sys/socket.h>

#include <latch>
#include <memory>

#include "os/fd.hpp"
#include "peers/native/deferred_ring.hpp"
#include "peers/native/peers.hpp"
#include "serve/cpus.hpp"
#include "serve/servers.hpp"

namespace bench {
namespace {

// A completion is one of these, or that of a connection's only request.
constexpr std::uint64_t accepted = 0;
constexpr std::uint64_t dealt = 1;
constexpr std::uint64_t delivered = 2;

struct Ringed {
  hearth::detail::os::Fd socket;
  serve::Inbox inbox{};
  std::span<const std::byte> unsent{};
};

class RingLoop {
 public:
  [[noreturn]] void run(std::span<const int> rings, bool accepts) {
    if (accepts)
      io_uring_prep_accept(ring_.next(accepted), serve::listener_fd, nullptr, nullptr, 0);
    for (std::size_t turn = 0;;) {
      ring_.submit_and_wait([&](std::uint64_t tag, int result) {
        if (tag == accepted) {
          if (result >= 0) {
            io_uring_prep_msg_ring(ring_.next(delivered), rings[turn++ % rings.size()],
                                   static_cast<unsigned>(result), dealt, 0);
          }
          io_uring_prep_accept(ring_.next(accepted), serve::listener_fd, nullptr, nullptr, 0);
        } else if (tag == dealt) {
          request(std::make_unique<Ringed>(Ringed{hearth::detail::os::Fd{result}}));
        } else if (tag != delivered) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          finish(std::unique_ptr<Ringed>{reinterpret_cast<Ringed*>(tag)}, result);
        }
      });
    }
  }

  [[nodiscard]] int fd() const noexcept { return ring_.fd(); }

 private:
  void finish(std::unique_ptr<Ringed> connection, int result) {
    if (result <= 0) return;
    const auto count = static_cast<std::size_t>(result);
    std::span<const std::byte>& unsent = connection->unsent;
    unsent = unsent.empty() ? connection->inbox.add(count) : unsent.subspan(count);
    request(std::move(connection));
  }

  void request(std::unique_ptr<Ringed> owned) {
    Ringed& connection = *owned.release();
    io_uring_sqe* entry = ring_.next(reinterpret_cast<std::uintptr_t>(&connection));
    const int fd = connection.socket.get();
    if (const auto unsent = connection.unsent; !unsent.empty()) {
      return io_uring_prep_send(entry, fd, unsent.data(), unsent.size(), MSG_NOSIGNAL);
    }
    connection.inbox.drop_whole();
    const std::span<std::byte> room = connection.inbox.room();
    io_uring_prep_recv(entry, fd, room.data(), room.size(), 0);
    entry->ioprio |= DeferredRing::poll_first;
  }

  DeferredRing ring_;
};

}  // namespace

void serve_on_bare_uring() {
  std::vector<int> rings(serve::own_cpus().size());
  std::latch made{std::ssize(rings)};
  for (int& ring : rings) {
    std::thread{[&] {
      RingLoop loop;
      ring = loop.fd();
      made.arrive_and_wait();
      loop.run(rings, &ring == rings.data());
    }}.detach();
  }
  serve::run_until_input_ends();
}

}  // namespace bench
