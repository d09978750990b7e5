// One worker's I/O back end, as its fibers use it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "io/descriptor.hpp"
#include "io/file_request.hpp"
#include "sched/poller.hpp"

namespace hearth::detail {

// The caller is a fiber on this back end's worker, and holds a Turn. It may be on another worker
// after any of these calls, so each makes one attempt: -EAGAIN asks for a wait_ready() and another.
class Backend : public Poller {
 public:
  // May succeed when the descriptor is not ready.
  virtual std::errc wait_ready(Descriptor& descriptor, Direction direction) noexcept = 0;

  virtual IoResult receive(Descriptor& socket, std::span<std::byte> buffer,
                           policy::Outlook outlook) noexcept = 0;

  virtual IoResult send(Descriptor& socket, std::span<const std::byte> data,
                        policy::Outlook outlook) noexcept = 0;

  // This needs no Turn.
  virtual IoResult perform(const FileRequest& request) = 0;
};

// Both throw std::system_error, naming the cause.
std::unique_ptr<Backend> make_uring_backend(unsigned entries);
std::unique_ptr<Backend> make_epoll_backend();

// On one of blocking()'s threads.
IoResult perform_blocking(const FileRequest& request);

// The system calls themselves, which never block.
IoResult receive_now(const Descriptor& socket, std::span<std::byte> buffer) noexcept;
IoResult send_now(const Descriptor& socket, std::span<const std::byte> data) noexcept;

}  // namespace hearth::detail
