// A thread for each connection, with blocking calls.
#include <sys/socket.h>

#include <thread>

#include "os/fd.hpp"
#include "serve/servers.hpp"
#include "serve/work.hpp"

namespace bench::serve {
namespace {

struct BlockingStream {
  [[nodiscard]] hearth::Result<std::size_t> read(std::span<std::byte> into, int flags = 0) const {
    const long count = ::recv(socket.get(), into.data(), into.size(), flags);
    if (count < 0) return std::errc::io_error;
    return static_cast<std::size_t>(count);
  }

  [[nodiscard]] bool read_exact(std::span<std::byte> into) const {
    return read(into, MSG_WAITALL) == into.size();
  }

  [[nodiscard]] bool write_all(std::span<const std::byte> data) const {
    return ::send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL) == std::ssize(data);
  }

  [[nodiscard]] int native_handle() const noexcept { return socket.get(); }

  hearth::detail::os::Fd socket;
};

}  // namespace

void serve_on_threads(Reading reading) {
  std::optional<DataService> service;
  if (const std::optional<DataPlan> plan = given_plan()) service.emplace(*plan, 1);
  std::thread{[&] {
    for (;;) {
      BlockingStream stream{hearth::detail::os::Fd{::accept(listener_fd, nullptr, nullptr)}};
      if (!stream.socket) continue;
      std::thread{[&, own = std::move(stream)]() mutable {
        answer_with_work(own, reading, service);
      }}.detach();
    }
  }}.detach();
  run_until_input_ends();
}

}  // namespace bench::serve
