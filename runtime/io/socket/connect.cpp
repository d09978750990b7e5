#include "io/socket/connect.hpp"

#include <algorithm>
#include <hearth/readiness.hpp>
#include <vector>

#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

constexpr std::chrono::milliseconds head_start{250};

// The kernel may pick, for this end, the very port that nobody listens on at the other. The two
// halves of the handshake then answer each other.
Result<Connected> unless_joined_to_itself(Socket socket, const Address& peer) noexcept {
  const int fd = socket->fd();
  const Address local = NativeAddress::local_of(fd);
  NativeAddress far;
  if (local.port() != peer.port() || ::getpeername(fd, far.get(), &far.size) != 0 ||
      far.portable() != local) {
    return Connected{std::move(socket), local, peer};
  }
  const linger reset{1, 0};  // so that the port is not left in TIME_WAIT for its rightful owner
  ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  return std::errc::connection_refused;
}

std::vector<Address> with_families_alternating(std::span<const Address> addresses) {
  std::vector<Address> order{addresses.begin(), addresses.end()};
  for (auto next = order.begin() + 1; next < order.end(); ++next) {
    const auto other = std::find_if(next, order.end(), [&](const Address& address) {
      return address.is_ipv6() != (next - 1)->is_ipv6();
    });
    if (other != order.end()) std::rotate(next, other, other + 1);
  }
  return order;
}

class Attempts {
 public:
  [[nodiscard]] bool empty() const noexcept { return sockets_.empty(); }

  Result<void> begin(const Address& peer) {
    NativeAddress native{peer};
    Result<Socket> socket = open_socket(native.family(), SOCK_STREAM);
    if (!socket) return socket.error();
    const IoResult result = os::checked(::connect((*socket)->fd(), native.get(), native.size));
    if (result < 0 && result != -EINPROGRESS) return error_of(result);
    watched_.push_back({(*socket)->fd(), POLLOUT, 0});
    sockets_.emplace_back(std::move(*socket), peer);
    return {};
  }

  // Waits until one of them ends, or `span` has passed.
  Result<std::size_t> wait(Duration span) { return hearth::poll_for(watched_, span); }

  // Removes one that has ended.
  Result<Connected> take_ended() {
    const auto ended =
        std::ranges::find_if(watched_, [](const pollfd& each) { return each.revents != 0; });
    const auto position = sockets_.begin() + (ended - watched_.begin());
    auto [socket, peer] = std::move(*position);
    sockets_.erase(position);
    watched_.erase(ended);
    const int error = get_option(socket->fd(), SOL_SOCKET, SO_ERROR).value_or(EIO);
    if (error != 0) return static_cast<std::errc>(error);
    return unless_joined_to_itself(std::move(socket), peer);
  }

 private:
  std::vector<std::pair<Socket, Address>> sockets_;
  std::vector<pollfd> watched_;
};

}  // namespace

Result<Connected> connect_tcp(const Address& address) {
  const NativeAddress native{address};
  return open_socket(native.family(), SOCK_STREAM).and_then([&](Socket socket) {
    return connect(socket.get(), native).and_then([&] {
      return unless_joined_to_itself(std::move(socket), address);
    });
  });
}

Result<Connected> connect_to_any(std::span<const Address> addresses) {
  if (addresses.size() == 1) return connect_tcp(addresses.front());
  if (addresses.empty()) return std::errc::host_unreachable;
  if (const std::errc error = interruption(); error != no_error) return error;
  const std::vector<Address> order = with_families_alternating(addresses);
  Attempts attempts;
  std::error_code last_error;
  for (auto next = order.begin(); next != order.end() || !attempts.empty();) {
    if (next != order.end()) {
      if (const Result<void> begun = attempts.begin(*next++); !begun) {
        last_error = begun.error();
        continue;
      }
    }
    // Each address gets a share of a deadline that is near.
    const Duration share = (current_context().deadline - current_time()) / (order.end() - next + 1);
    const Result<std::size_t> ended = attempts.wait(
        next != order.end() ? std::min<Duration>(head_start, share) : Duration::max());
    if (!ended) return ended.error();
    if (*ended == 0) continue;
    Result<Connected> outcome = attempts.take_ended();
    if (outcome) return outcome;
    last_error = outcome.error();
  }
  return last_error;
}

}  // namespace hearth::detail
