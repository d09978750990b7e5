#include "io/transfer.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <chrono>

#include "io/backend.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

// A batched send costs its fiber a wait, which only fibers with runs this short win back. `tcp-rr`.
constexpr Duration batching_run = std::chrono::microseconds{15};

// Lengths in a ring are 32 bits.
constexpr std::size_t max_transfer = std::size_t{1} << 30U;

Backend& backend_of(const Worker& worker) noexcept {
  worker.refuse_if_forked();
  return static_cast<Backend&>(*worker.station().poller);
}

}  // namespace

IoResult receive_now(const Descriptor& socket, std::span<std::byte> buffer) noexcept {
  return os::checked(::recv(socket.fd(), buffer.data(), buffer.size(), 0));
}

IoResult send_now(const Descriptor& socket, std::span<const std::byte> data) noexcept {
  return os::checked(::send(socket.fd(), data.data(), data.size(), MSG_NOSIGNAL));
}

std::errc wait_ready(Descriptor& descriptor, Direction direction) noexcept {
  const Worker* worker = fiber_worker();
  return worker != nullptr ? backend_of(*worker).wait_ready(descriptor, direction)
                           : descriptor.poll(direction);
}

IoResult receive(Descriptor& socket, std::span<std::byte> buffer) noexcept {
  buffer = buffer.first(std::min(buffer.size(), max_transfer));
  const IoResult result = when_ready(socket, Direction::read, [&] {
    const Worker* worker = fiber_worker();
    return worker != nullptr ? backend_of(*worker).receive(socket, buffer)
                             : receive_now(socket, buffer);
  });
  socket.drained = result > 0 && result < std::ssize(buffer);
  return result;
}

IoResult send(Descriptor& socket, std::span<const std::byte> data) noexcept {
  data = data.first(std::min(data.size(), max_transfer));
  return when_ready(socket, Direction::write, [&] {
    const Worker* worker = fiber_worker();
    if (worker == nullptr) return send_now(socket, data);
    const bool batch =
        worker->station().queued() != 0 && worker->running()->record.run() < batching_run;
    return backend_of(*worker).send(socket, data, batch);
  });
}

}  // namespace hearth::detail
