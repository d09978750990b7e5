// The client's end of one connection: it makes requests, and checks every byte of each answer.
#pragma once

#include <netinet/in.h>

#include <span>
#include <string>
#include <vector>

#include "common/random.hpp"
#include "os/fd.hpp"
#include "serve/protocols.hpp"

namespace bench::serve {

struct BodySizes {
  std::size_t least;
  std::size_t most;
};

// Each call throws Unsupported, with the cause, if the server misbehaves.
class Connection {
 public:
  struct Answer {
    Instant due;  // when its request was
    bool is_refusal;
  };

  explicit Connection(const Protocol& protocol) noexcept : protocol_{&protocol} {}

  // Begins to connect. The socket must then be watched for edges.
  void open(const sockaddr_in& server);

  [[nodiscard]] int fd() const noexcept { return socket_.get(); }
  [[nodiscard]] std::size_t unanswered() const noexcept { return requests_.size(); }

  // Adds a request, which was due at that time, to those that flush() will send.
  void ask(Instant due, BodySizes sizes, Random& random);
  void flush();

  // Reads what has come, and appends the answers that are whole.
  void receive(std::span<char> scratch, std::vector<Answer>& answers);

 private:
  struct Request {
    Instant due;
    std::size_t size;
  };

  // Returns the part that is no whole answer.
  std::string_view take_answers(std::string_view received, std::vector<Answer>& answers);
  bool is_right(std::string_view request, std::string_view answer);

  const Protocol* protocol_;
  hearth::detail::os::Fd socket_;
  std::vector<Request> requests_;  // that are unanswered
  std::string bytes_;              // of those
  std::size_t sent_ = 0;
  std::string partial_answer_;
  std::string first_answer_;
};

}  // namespace bench::serve
