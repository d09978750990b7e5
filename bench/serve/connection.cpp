#include "serve/connection.hpp"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "live/stage.hpp"
#include "serve/protocol.hpp"

namespace bench::serve {
namespace {

// A body is a random stretch of this, so no two are likely to be alike.
std::span<const std::byte> noise() {
  constexpr std::size_t offsets = 16384;
  static const std::vector<std::byte> bytes = [] {
    std::vector<std::byte> made(longest_body + offsets);
    for (Random random{1}; std::byte & byte : made) byte = static_cast<std::byte>(random.next());
    return made;
  }();
  return bytes;
}

[[noreturn]] void give_up(const char* what) {
  throw Unsupported{std::string{what} + ": " + std::generic_category().message(errno)};
}

}  // namespace

void Connection::open(const sockaddr_in& server) {
  socket_ = {};
  socket_ =
      hearth::detail::os::Fd{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket_) give_up("the client cannot open another socket");
  const int on = 1;
  const linger reset{1, 0};  // so that no port is left in TIME_WAIT
  ::setsockopt(fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(fd(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  if (::connect(fd(), reinterpret_cast<const sockaddr*>(&server), sizeof server) != 0 &&
      errno != EINPROGRESS) {
    give_up("the client cannot connect");
  }
}

void Connection::ask(Instant due, BodySizes sizes, Random& random) {
  if (echoed_ >= bytes_.size() - echoed_) {
    bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(echoed_));
    for (Request& request : requests_) request.end -= echoed_;
    sent_ -= std::exchange(echoed_, 0);
  }
  const std::size_t size = sizes.least + random.below(sizes.most - sizes.least + 1);
  for (std::size_t i = 0; i < prefix_bytes; ++i) {
    bytes_.push_back(static_cast<std::byte>(size >> (8 * i)));
  }
  const std::span body = noise().subspan(random.below(noise().size() - longest_body), size);
  bytes_.insert(bytes_.end(), body.begin(), body.end());
  requests_.push_back({due, bytes_.size()});
}

void Connection::flush() {
  if (sent_ == bytes_.size()) return;
  const long count = ::send(fd(), &bytes_[sent_], bytes_.size() - sent_, MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) give_up("a request could not be sent");
  sent_ += static_cast<std::size_t>(std::max(count, 0L));
}

void Connection::receive(std::span<std::byte> scratch, std::vector<Instant>& answered) {
  for (std::size_t size = scratch.size(); size == scratch.size();) {
    const long count = ::recv(fd(), scratch.data(), scratch.size(), 0);
    if (count < 0 && errno == EAGAIN) break;
    if (count < 0) give_up("an answer could not be read");
    if (count == 0) throw Unsupported{"it closed a connection"};
    size = static_cast<std::size_t>(count);
    if (size > sent_ - echoed_ || std::memcmp(scratch.data(), &bytes_[echoed_], size) != 0) {
      throw Unsupported{"it gave a wrong answer"};
    }
    echoed_ += size;
  }
  std::erase_if(requests_, [&](const Request& request) {
    if (request.end <= echoed_) answered.push_back(request.due);
    return request.end <= echoed_;
  });
}

}  // namespace bench::serve
