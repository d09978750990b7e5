#include "serve/connection.hpp"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "live/stage.hpp"
#include "serve/echo.hpp"

namespace bench::serve {
namespace {

// A body is a random stretch of this, so no two are likely to be alike.
std::string_view noise() {
  constexpr std::size_t offsets = 16384;
  static const std::string bytes = [] {
    std::string made(longest_body + offsets, '\0');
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
  const std::size_t before = bytes_.size();
  bytes_ += protocol_->request;
  if (protocol_->request.empty()) {
    const std::size_t size = sizes.least + random.below(sizes.most - sizes.least + 1);
    for (std::size_t i = 0; i < prefix_bytes; ++i) bytes_ += static_cast<char>(size >> (8 * i));
    bytes_ += noise().substr(random.below(noise().size() - longest_body), size);
  }
  requests_.push_back({due, bytes_.size() - before});
}

void Connection::flush() {
  if (sent_ == bytes_.size()) return;
  const long count = ::send(fd(), &bytes_[sent_], bytes_.size() - sent_, MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) give_up("a request could not be sent");
  sent_ += static_cast<std::size_t>(std::max(count, 0L));
}

void Connection::receive(std::span<char> scratch, std::vector<Answer>& answers) {
  for (std::size_t size = scratch.size(); size == scratch.size();) {
    const long count = ::recv(fd(), scratch.data(), scratch.size(), 0);
    if (count < 0 && errno == EAGAIN) break;
    if (count < 0) give_up("an answer could not be read");
    if (count == 0) throw Unsupported{"it closed a connection"};
    size = static_cast<std::size_t>(count);
    std::string_view received{scratch.data(), size};
    if (partial_answer_.empty()) {
      partial_answer_ = take_answers(received, answers);
    } else {
      received = take_answers(partial_answer_ += received, answers);
      partial_answer_.erase(0, partial_answer_.size() - received.size());
    }
  }
}

std::string_view Connection::take_answers(std::string_view received, std::vector<Answer>& answers) {
  auto request = requests_.begin();
  std::size_t asked = 0;
  for (; !received.empty(); asked += request++->size) {
    if (request == requests_.end()) throw Unsupported{"it gave a wrong answer"};
    const std::size_t size = protocol_->answer_size(received);
    if (size == 0 || size > received.size()) break;
    const bool is_good =
        asked + request->size <= sent_ &&
        is_right(std::string_view{bytes_}.substr(asked, request->size), received.substr(0, size));
    if (!is_good && !protocol_->may_refuse) throw Unsupported{"it gave a wrong answer"};
    answers.push_back({request->due, !is_good});
    received.remove_prefix(size);
  }
  requests_.erase(requests_.begin(), request);
  bytes_.erase(0, asked);
  sent_ -= std::min(sent_, asked);
  return received;
}

bool Connection::is_right(std::string_view request, std::string_view answer) {
  if (protocol_->request.empty()) return answer == request;
  if (first_answer_.empty() && answer.find(protocol_->expected) != std::string_view::npos)
    first_answer_ = answer;
  return answer == first_answer_;
}

}  // namespace bench::serve
