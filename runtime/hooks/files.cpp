#include "hooks/files.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "hooks/call.hpp"
#include "io/backend/edges.hpp"
#include "os/own_descriptors.hpp"

namespace hearth::detail {
namespace {

struct alignas(64) File {
  std::atomic<std::uint32_t> drained_before{0};  // the edge of that number
  SpinLock lock;                                 // guards the rest
  std::uint16_t closers = 0;                     // that are at work
  std::uint32_t options_as_of = 0;
  FileTraits traits;
  List<FileUse, OwnLink> uses;
};

// Calls on higher numbers are left to the kernel. Pages that are never touched take no memory.
constexpr unsigned most_files = 1U << 17U;

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): numbers are the process's
constinit std::array<File, most_files> files{};
constinit std::atomic<unsigned> files_touched{0};
constinit std::atomic<std::uint32_t> option_changes{0};
constinit std::atomic<bool> has_signalfd{false};
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

File* file_of(int fd) noexcept {
  const auto number = static_cast<unsigned>(fd);
  if (number >= most_files) return nullptr;
  for (unsigned seen = files_touched; seen <= number;)
    files_touched.compare_exchange_weak(seen, number + 1);
  return &files[number];
}

template <class Value>
Value option_of(int fd, int name) noexcept {
  Value value{};
  socklen_t size = sizeof value;
  os::system_call(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);
  return value;
}

Duration timeout_of(int fd, int name) noexcept {
  const auto time = option_of<timeval>(fd, name);
  return span_of({.tv_sec = time.tv_sec, .tv_nsec = time.tv_usec * 1000});
}

void read_options(int fd, FileTraits& traits) noexcept {
  traits.has_low_water_mark = option_of<int>(fd, SO_RCVLOWAT) > 1;
  traits.timeouts = {timeout_of(fd, SO_RCVTIMEO), timeout_of(fd, SO_SNDTIMEO)};
}

FileKind classify_socket(int fd, FileTraits& traits) noexcept {
  const int domain = option_of<int>(fd, SO_DOMAIN);
  traits.is_unix = domain == AF_UNIX;
  if (traits.is_unix) {
    const int type = option_of<int>(fd, SO_TYPE);
    traits.is_stream = type == SOCK_STREAM;
    traits.is_seqpacket = type == SOCK_SEQPACKET;
    return FileKind::socket;
  }
  const int protocol = option_of<int>(fd, SO_PROTOCOL);
  traits.is_stream = protocol == IPPROTO_TCP;
  const bool is_internet = domain == AF_INET || domain == AF_INET6;
  return is_internet && (traits.is_stream || protocol == IPPROTO_UDP) ? FileKind::socket
                                                                      : FileKind::other;
}

// Only its name tells one such file from another.
FileKind classify_anonymous(int fd) noexcept {
  constexpr std::string_view directory = "/proc/thread-self/fd/";
  std::array<char, 40> path{};
  std::to_chars(path.data() + directory.copy(path.data(), directory.size()), &path.back(), fd);
  std::array<char, 32> text{};
  os::system_call(SYS_readlinkat, AT_FDCWD, path.data(), text.data(), text.size() - 1);
  const std::string_view name = text.data();
  if (name == "anon_inode:[eventfd]") return FileKind::eventfd;
  if (name == "anon_inode:[timerfd]") return FileKind::timer;
  if (name == "anon_inode:[signalfd]") note_signalfd();
  return name == "anon_inode:[eventpoll]" ? FileKind::epoll : FileKind::other;
}

FileKind classify(int fd, FileTraits& traits) noexcept {
  struct stat status{};
  if (os::system_call(SYS_fstat, fd, &status) != 0) return FileKind::unknown;
  if (S_ISSOCK(status.st_mode)) return classify_socket(fd, traits);
  if (S_ISFIFO(status.st_mode)) return FileKind::pipe;
  traits.is_storage = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
  return (status.st_mode & S_IFMT) == 0 ? classify_anonymous(fd) : FileKind::other;
}

void forget_edges(int fd) noexcept {
  if (Edges* edges = Edges::find(fd)) edges->forget(fd);
}

// A wait that began just before may subscribe after the first forgetting, which the second undoes.
template <class Close>
long while_closing(int fd, Close close) noexcept {
  File* file = file_of(fd);
  if (file == nullptr) return close();
  {
    const QuietLock lock{file->lock};
    ++file->closers;
    file->traits = {.closes = file->traits.closes + 1};
    while (FileUse* use = file->uses.front()) {
      file->uses.remove(*use);
      use->duplicate();
    }
  }
  forget_edges(fd);
  const long result = close();
  forget_edges(fd);
  const QuietLock lock{file->lock};
  --file->closers;
  return result;
}

bool is_known(File& file) noexcept {
  const QuietLock lock{file.lock};
  return file.traits.kind != FileKind::unknown;
}

}  // namespace

FileTraits traits_of(int fd) noexcept {
  File* file = file_of(fd);
  if (file == nullptr) return {};
  const QuietLock lock{file->lock};
  if (file->closers != 0) return {};
  FileTraits& traits = file->traits;
  const bool is_new = traits.kind == FileKind::unknown;
  if (is_new) traits.kind = classify(fd, traits);
  const std::uint32_t changes = option_changes;
  if (traits.kind == FileKind::socket && (is_new || file->options_as_of != changes)) {
    file->options_as_of = changes;
    read_options(fd, traits);
  }
  return traits;
}

void note_socket_option(int level, int name) noexcept {
  constexpr std::array waits{SO_RCVLOWAT, SO_RCVTIMEO_OLD, SO_SNDTIMEO_OLD, SO_RCVTIMEO_NEW,
                             SO_SNDTIMEO_NEW};
  if (level == SOL_SOCKET && std::ranges::count(waits, name) != 0) ++option_changes;
}

void note_drained(int fd, std::uint32_t edges) noexcept {
  file_of(fd)->drained_before.store(edges + 1, std::memory_order_relaxed);
}

bool is_drained(int fd, std::uint32_t edges) noexcept {
  return file_of(fd)->drained_before.load(std::memory_order_relaxed) == edges + 1;
}

void note_signalfd() noexcept { has_signalfd = true; }

void look_for_signalfd() {
  std::error_code unreadable;  // and then no file is known for an epoll set either
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/thread-self/fd", unreadable})
    classify_anonymous(std::stoi(entry.path().filename()));
}

bool may_have_signalfd() noexcept { return has_signalfd; }

bool is_blocking(int fd) noexcept {
  const long flags = os::system_call(SYS_fcntl, fd, F_GETFL);
  return flags >= 0 && (flags & O_NONBLOCK) == 0;
}

long replace_number(int fd, const Call& call) noexcept {
  return while_closing(fd, [&] { return call.make(); });
}

long close_numbers(unsigned first, unsigned last) noexcept {
  for (unsigned number = first; number <= last && number < files_touched; ++number) {
    const auto fd = static_cast<int>(number);
    if (is_known(files[number]) && !os::own_descriptors::contains(fd))
      while_closing(fd, [fd] { return os::system_call(SYS_close, fd); });
  }
  for (;;) {
    const std::optional<int> own =
        first <= INT_MAX ? os::own_descriptors::first_from(static_cast<int>(first)) : std::nullopt;
    if (!own || std::cmp_greater(*own, last)) break;
    const auto gap = static_cast<unsigned>(*own);
    if (gap > first) os::system_call(SYS_close_range, first, gap - 1, 0);
    first = gap + 1;
  }
  return first <= last ? os::system_call(SYS_close_range, first, last, 0) : 0;
}

void forget_files_in_child() noexcept {
  for (File& file : std::span{files}.first(files_touched)) std::construct_at(&file);
}

bool FileUse::begin(int fd, const FileTraits& traits) noexcept {
  File& file = *file_of(fd);
  const QuietLock lock{file.lock};
  if (file.traits.closes != traits.closes) return false;
  file.uses.push_back(*this);
  lock_ = &file.lock;
  first_fd_ = fd_ = fd;
  traits_ = traits;
  return true;
}

// It keeps out of the way of the program's next numbers. With none free, the call gets EBADF.
void FileUse::duplicate() noexcept {
  rlimit limit{};
  os::system_call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  const rlim_t least = std::min<rlim_t>(limit.rlim_cur, FD_SETSIZE) / 2;
  const long copy = os::system_call(SYS_fcntl, fd_, F_DUPFD_CLOEXEC, least);
  fd_ = os::own_descriptors::adopt(static_cast<int>(std::max(copy, -1L)));
}

void FileUse::hold() noexcept {
  const QuietLock lock{*lock_};
  if (fd_ != first_fd_) return;
  duplicate();
  if (fd_ < 0) {
    fd_ = first_fd_;
  } else {
    files[static_cast<unsigned>(first_fd_)].uses.remove(*this);
  }
}

void FileUse::end() noexcept {
  {
    const QuietLock lock{*lock_};
    if (fd_ == first_fd_) return files[static_cast<unsigned>(fd_)].uses.remove(*this);
  }
  os::own_descriptors::disown(fd_);
  while_closing(fd_, [this] { return os::system_call(SYS_close, fd_); });
}

}  // namespace hearth::detail
