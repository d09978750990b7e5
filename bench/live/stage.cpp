#include "live/stage.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <system_error>

#include "os/fd.hpp"

namespace bench {
namespace {

using hearth::detail::os::Fd;

int must(int result) {
  if (result >= 0) return result;
  throw std::system_error{errno, std::generic_category(), "cannot open another connection"};
}

std::array<int, 2> open_tcp() {
  Loopback listener;
  must(::listen(listener.fd.get(), 1));
  Fd near{must(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))};
  must(::connect(near.get(), listener.where(), listener.size));
  Fd far{must(::accept4(listener.fd.get(), nullptr, nullptr, SOCK_CLOEXEC))};
  prepare_tcp(near.get());
  prepare_tcp(far.get());
  return {near.release(), far.release()};
}

}  // namespace

Loopback::Loopback() : fd{must(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))} {
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  must(::bind(fd.get(), where(), size));
  must(::getsockname(fd.get(), where(), &size));
}

std::array<int, 2> open_link(Link link) {
  std::array<int, 2> ends{};
  if (link == Link::tcp) return open_tcp();
  must(link == Link::pipe ? ::pipe2(ends.data(), O_CLOEXEC)
                          : ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  return ends;
}

void prepare_tcp(int socket) noexcept {
  const int on = 1;
  const linger reset{1, 0};
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
}

Duration cpu_time_of(pid_t process) noexcept {
  timespec used{};
  if (clockid_t clock{}; ::clock_getcpuclockid(process, &clock) == 0) ::clock_gettime(clock, &used);
  return std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec};
}

Duration cpu_time_in(const rusage& usage) noexcept {
  return std::chrono::seconds{usage.ru_utime.tv_sec + usage.ru_stime.tv_sec} +
         std::chrono::microseconds{usage.ru_utime.tv_usec + usage.ru_stime.tv_usec};
}

void raise_descriptor_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace bench
