#include "serve/connection.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "live/stage.hpp"
#include "serve/echo.hpp"

namespace bench::serve {
namespace {

constexpr std::size_t shortest_request = 16;
constexpr std::size_t longest_request = 512;

// A body is a random stretch of this, so no two are likely to be alike.
std::string_view noise() {
  constexpr std::size_t offsets = 16384;
  static const std::string bytes = [] {
    std::string made(longest_request + offsets, '\0');
    for (Random random{1}; char& byte : made) byte = static_cast<char>(random.next());
    return made;
  }();
  return bytes;
}

[[noreturn]] void give_up(const char* what) {
  throw Unsupported{std::string{what} + ": " + std::generic_category().message(errno)};
}

}  // namespace

void Connection::open(const sockaddr_in& server) {
  socket_ =
      hearth::detail::os::Fd{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket_) give_up("the client cannot open another socket");
  prepare_tcp(fd());
  if (::connect(fd(), reinterpret_cast<const sockaddr*>(&server), sizeof server) != 0 &&
      errno != EINPROGRESS) {
    give_up("the client cannot connect");
  }
}

void Connection::ask(Instant due, Random& random) {
  due_ = due;
  request_ = protocol_->request;
  if (!request_.empty()) return;
  const std::size_t size = shortest_request + random.below(longest_request - shortest_request + 1);
  for (std::size_t i = 0; i < prefix_bytes; ++i) request_ += static_cast<char>(size >> (8 * i));
  request_ += noise().substr(random.below(noise().size() - longest_request), size);
}

void Connection::flush() {
  if (sent_ == request_.size()) return;
  const long count = ::send(fd(), &request_[sent_], request_.size() - sent_, MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) give_up("a request could not be sent");
  sent_ += static_cast<std::size_t>(std::max(count, 0L));
}

std::optional<Connection::Answer> Connection::receive(std::span<char> scratch) {
  std::string_view received;
  do {
    partial_answer_ += received;
    const long count = ::recv(fd(), scratch.data(), scratch.size(), 0);
    if (count < 0 && errno != EAGAIN) give_up("an answer could not be read");
    if (count == 0) throw Unsupported{"it closed a connection"};
    received = {scratch.data(), static_cast<std::size_t>(std::max(count, 0L))};
  } while (received.size() == scratch.size());
  if (!partial_answer_.empty()) received = partial_answer_ += received;
  if (received.empty()) return std::nullopt;
  if (request_.empty()) throw Unsupported{"it gave a wrong answer"};

  const std::size_t size = protocol_->answer_size(received);
  if (size == 0 || size > received.size()) {
    if (partial_answer_.empty()) partial_answer_ = received;
    return std::nullopt;
  }
  const bool is_good = sent_ == request_.size() && is_right(received);
  if (size < received.size() || (!is_good && !protocol_->may_refuse))
    throw Unsupported{"it gave a wrong answer"};
  partial_answer_.clear();
  request_.clear();
  sent_ = 0;
  return Answer{due_, !is_good};
}

bool Connection::is_right(std::string_view answer) {
  if (protocol_->request.empty()) return answer == request_;
  if (first_answer_.empty() && answer.find(protocol_->expected) != std::string_view::npos)
    first_answer_ = answer;
  return answer == first_answer_;
}

}  // namespace bench::serve
