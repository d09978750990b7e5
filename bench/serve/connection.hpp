// The client's end of one connection: it makes requests, and checks every byte of each answer.
#pragma once

#include <netinet/in.h>

#include <span>
#include <vector>

#include "common/random.hpp"
#include "os/fd.hpp"

namespace bench::serve {

struct BodySizes {
  std::size_t least;
  std::size_t most;
};

// Each call throws Unsupported, with the cause, if the server misbehaves.
class Connection {
 public:
  // Begins to connect. The socket must then be watched for edges.
  void open(const sockaddr_in& server);

  [[nodiscard]] int fd() const noexcept { return socket_.get(); }
  [[nodiscard]] std::size_t unanswered() const noexcept { return requests_.size(); }

  // Adds a request, which was due at that time, to those that flush() will send.
  void ask(Instant due, BodySizes sizes, Random& random);
  void flush();

  // Reads what has come, and appends when each request that this answers was due.
  void receive(std::span<std::byte> scratch, std::vector<Instant>& answered);

 private:
  struct Request {
    Instant due;
    std::size_t end;  // in `bytes_`
  };

  hearth::detail::os::Fd socket_;
  std::vector<std::byte> bytes_;  // of the unanswered requests, and some before them
  std::size_t sent_ = 0;
  std::size_t echoed_ = 0;
  std::vector<Request> requests_;
};

}  // namespace bench::serve
