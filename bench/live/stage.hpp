// What a program sets up before the clock starts, for hearth or for a peer written in C++.
#pragma once

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <functional>
#include <hearth/result.hpp>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "common/tally.hpp"
#include "common/workloads.hpp"
#include "live/work.hpp"
#include "os/fd.hpp"

namespace bench {

struct Unsupported : std::runtime_error {
  using runtime_error::runtime_error;
};

// A peer exits with this status, and says why, if that is what stopped it.
inline constexpr int cannot_run = 3;

class Stage {
 public:
  struct Actor {
    unsigned party;  // actors that talk to each other share one, for runtimes placed by hand
    std::function<void()> run;
  };

  explicit Stage(const Job& given) : job{given}, arithmetic{given.shape.steps_per_ns} {}

  // An object that lasts as long as the stage.
  template <class T, class... Arguments>
  T& make(Arguments&&... arguments) {
    struct alignas(128) Apart {
      explicit Apart(Arguments&&... given) : value(std::forward<Arguments>(given)...) {}
      T value;
    };
    const auto made = std::make_shared<Apart>(std::forward<Arguments>(arguments)...);
    props_.push_back(made);
    return made->value;
  }

  WorkingSet& make_state(std::size_t bytes) { return make<WorkingSet>(bytes, next_seed()); }
  std::uint64_t next_seed() noexcept { return (job.shape.parameters.seed << 32U) + seeds_++; }
  void add(unsigned party, std::function<void()> run) { actors.push_back({party, std::move(run)}); }

  const Job& job;
  Arithmetic arithmetic;
  Tally tally;
  std::vector<Actor> actors;  // each runs until a call fails, or the process ends

 private:
  std::vector<std::shared_ptr<void>> props_;
  std::uint64_t seeds_ = 0;
};

// A socket that is bound to a free port.
struct Loopback {
  Loopback();
  sockaddr* where() noexcept { return reinterpret_cast<sockaddr*>(&address); }

  hearth::detail::os::Fd fd;
  sockaddr_in address{};
  socklen_t size = sizeof address;
};

// A socket with the calls of hearth's streams, which block the thread.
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

enum class Link : std::uint8_t { tcp, pipe, unix_socket };

// Two blocking descriptors joined to each other. A pipe's first is its reading end.
std::array<int, 2> open_link(Link link);

// Turns Nagle's algorithm off, and has a close reset it, so that no port is left in TIME_WAIT.
void prepare_tcp(int socket) noexcept;

// These pass a value, as it lies in memory, between programs of one build.
bool transmit(int socket, const auto& value) noexcept {
  return ::send(socket, &value, sizeof value, MSG_NOSIGNAL) == sizeof value;
}

template <class T>
std::optional<T> receive(int socket) noexcept {
  T value{};
  if (::recv(socket, &value, sizeof value, MSG_WAITALL) != sizeof value) return std::nullopt;
  return value;
}

// Zero for a process that has ended.
Duration cpu_time_of(pid_t process) noexcept;
Duration cpu_time_in(const rusage& usage) noexcept;
void raise_descriptor_limit() noexcept;

// Watches a process, by default this one, from when it is made.
struct CpuMeter {
  // Its CPU time for each second since then.
  [[nodiscard]] double cpus() const noexcept {
    return seconds(cpu_time_of(process) - before) / seconds(Clock::now() - began);
  }

  pid_t process = 0;
  Duration before = cpu_time_of(process);
  Instant began = Clock::now();
};

}  // namespace bench
