#include "os/own_descriptors.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "os/system_call.hpp"

namespace hearth::detail::os::own_descriptors {
namespace {

constexpr int most_numbers = 1 << 16;

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): numbers are the process's
constinit std::atomic<bool> keeps_high{false};
constinit std::array<std::atomic<bool>, most_numbers> is_own{};
constinit std::atomic<int> past_highest{0};
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

std::atomic<bool>& flag_of(int fd) noexcept { return is_own[static_cast<unsigned>(fd)]; }

long duplicate_from(int fd, int least) noexcept {
  return system_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, least);
}

// From the top of an fd_set down, for the reason given at presize_descriptor_table().
long duplicate_high(int fd) noexcept {
  rlimit limit{};
  system_call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  const auto top = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, FD_SETSIZE));
  for (int number = top - 1; number >= top / 2; --number) {
    if (contains(number) || system_call(SYS_fcntl, number, F_GETFD) >= 0) continue;
    // Workers start together, and the second to ask for a number would be given a higher one.
    if (flag_of(number).exchange(true)) continue;
    const long copy = duplicate_from(fd, number);
    if (copy == number) return copy;
    flag_of(number) = false;
    if (copy >= 0) system_call(SYS_close, copy);
  }
  return duplicate_from(fd, top);
}

}  // namespace

void keep_high() noexcept { keeps_high = true; }

bool are_kept_high() noexcept { return keeps_high; }

int close_directly(int fd) noexcept { return static_cast<int>(system_call(SYS_close, fd)); }

int adopt(int fd, int (*close)(int)) noexcept {
  if (fd < 0 || !keeps_high) return fd;
  if (const long high = duplicate_high(fd); high >= 0) {
    close(fd);
    fd = static_cast<int>(high);
  }
  if (fd >= most_numbers) return fd;
  flag_of(fd) = true;
  for (int seen = past_highest; seen <= fd;) past_highest.compare_exchange_weak(seen, fd + 1);
  return fd;
}

void disown(int fd) noexcept {
  if (contains(fd)) flag_of(fd) = false;
}

bool contains(int fd) noexcept { return fd >= 0 && fd < past_highest && flag_of(fd); }

std::optional<int> first_from(int fd) noexcept {
  for (; fd < past_highest; ++fd) {
    if (contains(fd)) return fd;
  }
  return std::nullopt;
}

void close_all_in_child() noexcept {
  while (const std::optional<int> fd = first_from(0)) {
    disown(*fd);
    system_call(SYS_close, *fd);
  }
}

}  // namespace hearth::detail::os::own_descriptors
