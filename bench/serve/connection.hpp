// The client's end of one connection: it makes one request at a time, and checks every byte of each
// answer.
#pragma once

#include <netinet/in.h>

#include <optional>
#include <span>
#include <string>

#include "common/random.hpp"
#include "os/fd.hpp"
#include "serve/protocols.hpp"

namespace bench::serve {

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

  // Makes a request, which was due at that time, for flush() to send.
  void ask(Instant due, Random& random);
  void flush();

  // Reads what has come, and returns the answer once that is whole.
  std::optional<Answer> receive(std::span<char> scratch);

 private:
  bool is_right(std::string_view answer);

  const Protocol* protocol_;
  hearth::detail::os::Fd socket_;
  Instant due_;
  std::string request_;  // until it is answered
  std::size_t sent_ = 0;
  std::string partial_answer_;
  std::string first_answer_;
};

}  // namespace bench::serve
