// All of this may run in a signal handler, or under any of libc's locks, and on a small stack. So
// it allocates nothing, and keeps what is large in static storage.
#include "threads/report.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <optional>
#include <utility>

#include "hooks/signals.hpp"
#include "os/own_descriptors.hpp"
#include "text/text.hpp"
#include "threads/tally.hpp"

namespace hearth::detail::reports {
namespace {

// A thread that wakes less often than this has next to nothing to gain from a cheaper wakeup.
constexpr std::chrono::microseconds long_work{500};

// Less than these is no more than it takes to start a program.
constexpr std::chrono::milliseconds little_cpu_time{100};
constexpr std::uint64_t few_waits = 100;
constexpr unsigned many_threads = 100;

// Nearly every program has this many returns, so they explain nothing.
constexpr std::uint64_t few_returns = 4;

// One to reach its kernel thread, and one to reach a worker again.
constexpr std::uint64_t wakeups_of_return = 2;

constexpr std::size_t most_calls_shown = 8;

struct CallName {
  std::size_t number;
  std::string_view name;
};

constexpr auto call_names = std::to_array<CallName>({
#include <system_call_names.inc>
});

struct CauseWords {
  std::string_view row;
  std::string_view verdict;
};

// In the order of Cause.
constexpr auto cause_words = std::to_array<CauseWords>({
    {"other system calls", "they make system calls that only their own kernel threads can"},
    {"a signal, a fault or a change of settings", "they often get signals"},
    {"computing or spinning for milliseconds", "they compute or spin for long between waits"},
    {"an affinity, a priority or other settings of the thread's own",
     "they have CPUs, priorities or other settings of their own"},
    {"long series of reads and writes with no wait", "few of their reads and writes have to wait"},
    {"busy threads or processes that left the workers little CPU time",
     "busy threads or processes left the workers little CPU time"},
    {"the end of the runtime that it was on", "the runtime that they were on came to an end"},
});
static_assert(cause_words.size() == causes);

// What does not fit is dropped.
template <std::size_t room>
class Text {
 public:
  Text& operator<<(std::string_view more) noexcept {
    size_ += more.copy(bytes_.data() + size_, room - size_);
    return *this;
  }

  Text& operator<<(std::uint64_t number) noexcept {
    std::array<char, 20> digits{};
    const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
    return *this << std::string_view{digits.data(), end};
  }

  // For the user's own text, which may hold anything. Returns how many characters it took.
  std::size_t add_escaped(std::string_view name) noexcept {
    std::size_t width = 0;
    for (std::array<char, 4> spare{}; !name.empty();) {
      const std::string_view shown = text::take_escaped(name, spare);
      width += shown.starts_with('\\') ? shown.size() : 1;
      *this << shown;
    }
    return width;
  }

  void pad(std::size_t used, std::size_t width) noexcept {
    for (; used < width; ++used) *this << " ";
  }

  // To the right of a column, and never touching the one before.
  void add_cell(auto value, std::size_t width) noexcept {
    Text<32> cell;
    cell << value;
    pad(std::min(cell.view().size(), width - 1), width);
    *this << cell.view();
  }

  [[nodiscard]] std::string_view view() const noexcept { return {bytes_.data(), size_}; }
  void clear() noexcept { size_ = 0; }

 private:
  std::array<char, room> bytes_{};
  std::size_t size_ = 0;
};

using Page = Text<8192>;

// The standard error that the process began with.
class FirstStderr {
 public:
  void keep() noexcept {
    struct stat status{};
    os::system_call(SYS_fstat, STDERR_FILENO, &status);
    has_reader_ = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    file_ = file_of(STDERR_FILENO);
    const int copy = ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy < 0) return;
    os::own_descriptors::keep_high();
    copy_ = os::own_descriptors::adopt(copy);
  }

  // A forked child must not keep a pipe or a socket, whose reader would wait for a daemon to end.
  // For anything else it needs another copy, since it may close all of hearth's own as it begins.
  void before_fork() const noexcept {
    childs_copy =
        !has_reader_ && has_copy()
            ? static_cast<int>(os::system_call(SYS_fcntl, copy_, F_DUPFD_CLOEXEC, copy_ / 2))
            : -1;
  }

  static void after_fork_in_parent() noexcept {
    if (childs_copy >= 0) os::system_call(SYS_close, childs_copy);
  }

  void after_fork_in_child() noexcept {
    if (has_copy()) os::system_call(SYS_close, copy_);
    os::own_descriptors::disown(copy_);
    copy_ = os::own_descriptors::adopt(childs_copy);
  }

  // A process may close the copy before it is patched. The number may then belong to one of the
  // program's files, which must not be written to.
  [[nodiscard]] std::optional<int> find() const noexcept {
    for (const int fd : {copy_, STDERR_FILENO}) {
      if (file_ && file_of(fd) == file_) return fd;
    }
    return std::nullopt;
  }

 private:
  using File = std::optional<std::pair<dev_t, ino_t>>;

  static File file_of(int fd) noexcept {
    struct stat status{};
    if (os::system_call(SYS_fstat, fd, &status) != 0) return std::nullopt;
    return std::pair{status.st_dev, status.st_ino};
  }

  [[nodiscard]] bool has_copy() const noexcept { return file_ && file_of(copy_) == file_; }

  // NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): threads may fork at once
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local int childs_copy = -1;

  File file_;
  bool has_reader_ = false;
  int copy_ = -1;
};

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): they are the process's
constinit FirstStderr first_stderr;
constinit std::chrono::microseconds cpu_time_at_first{};
constinit long outspoken_process = 0;
constinit std::atomic<bool> has_given_up{false};
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

// Another library's constructor may start a thread before this one's has run.
bool wants_statistics() noexcept {
  static const bool is_wanted = [] {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): hearth never sets one
    if (!asks_for_statistics(std::getenv("HEARTH_STATS")).value_or(true)) return false;
    const int error = errno;
    first_stderr.keep();
    ::pthread_atfork([] { first_stderr.before_fork(); }, FirstStderr::after_fork_in_parent,
                     [] { first_stderr.after_fork_in_child(); });
    errno = error;
    return true;
  }();
  return is_wanted;
}

// A server often redirects its standard error before it starts a thread.
[[gnu::constructor]] void keep_first_stderr() noexcept { wants_statistics(); }

// The caller has blocked signals. A reader that has gone or stopped must neither end the process
// nor hold it up for ever.
void write_all(int fd, std::string_view bytes) noexcept {
  constexpr std::size_t atomic_bytes = 4096;
  while (!bytes.empty()) {
    pollfd wanted{.fd = fd, .events = POLLOUT, .revents = 0};
    timespec timeout{.tv_sec = 5, .tv_nsec = 0};
    if (os::system_call(SYS_ppoll, &wanted, 1, &timeout, nullptr) != 1) return;
    const std::string_view part = bytes.substr(0, atomic_bytes);
    const long written = os::system_call(SYS_write, fd, part.data(), part.size());
    if (written == -EPIPE) {
      const std::uint64_t broken_pipe = 1UL << (SIGPIPE - 1);
      const timespec at_once{};
      os::system_call(SYS_rt_sigtimedwait, &broken_pipe, nullptr, &at_once, sizeof broken_pipe);
    }
    if (written <= 0) return;
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

std::chrono::microseconds cpu_time_in_user_mode() noexcept {
  rusage usage{};
  os::system_call(SYS_getrusage, RUSAGE_SELF, &usage);
  return std::chrono::seconds{usage.ru_utime.tv_sec} +
         std::chrono::microseconds{usage.ru_utime.tv_usec};
}

Totals::OfName sum_of(const Totals& totals) noexcept {
  Totals::OfName sum;
  for (const Totals::OfName& row : totals.by_name) {
    sum.threads += row.threads;
    sum.fibers += row.fibers;
    sum.waits_on_workers += row.waits_on_workers;
    sum.waits_on_kernel_threads += row.waits_on_kernel_threads;
    sum.returns += row.returns;
  }
  return sum;
}

void add_row(Page& page, std::string_view name, auto threads, auto fibers, auto on_workers,
             auto on_kernel_thread, auto returns) noexcept {
  page << "  ";
  page.pad(page.add_escaped(name), 16);
  page.add_cell(threads, 8);
  page.add_cell(fibers, 8);
  page.add_cell(on_workers, 18);
  page.add_cell(on_kernel_thread, 25);
  page.add_cell(returns, 10);
  page << "\n";
}

// A thread is counted only from the time that it first thinks of going to a worker.
void add_threads(Page& page, Totals& totals, const Totals::OfName& sum) noexcept {
  if (sum.threads == 0) return;
  std::ranges::sort(totals.by_name, std::greater{}, [](const Totals::OfName& row) {
    return row.waits_on_workers + row.waits_on_kernel_threads;
  });
  add_row(page, "name", "threads", "fibers", "waits on workers", "waits on kernel threads",
          "returns");
  for (const Totals::OfName& row : totals.by_name) {
    if (row.threads == 0) continue;
    const std::string_view name{row.name.data(), row.name.size()};
    add_row(page, name.substr(0, name.find('\0')), row.threads, row.fibers, row.waits_on_workers,
            row.waits_on_kernel_threads, row.returns);
  }
  if (totals.threads > sum.threads)
    add_row(page, "(hardly waited)", totals.threads - sum.threads, "0", "-", "-", "-");
}

void add_call_name(Page& page, std::size_t number) noexcept {
  const auto* found = std::ranges::find(call_names, number, &CallName::number);
  found != call_names.end() ? page << found->name << "()" : page << "system call " << number;
  if (number == SYS_rt_sigprocmask) page << ", mostly as a thread ends or starts another";
  if (number == SYS_exit) page << ", as a thread ends";
  if (number == SYS_recvfrom)
    page << ", mostly with MSG_WAITALL when only a part or the end has come";
  if (number == SYS_futex) page << " for a join, a timed future or a shared lock";
}

// It takes the calls out of `totals` as it goes.
void add_causes(Page& page, Totals& totals) noexcept {
  struct Row {
    std::uint64_t count = 0;
    std::string_view words;  // or none, for a call
    std::size_t call = 0;
  };
  constexpr std::size_t width = 12;
  if (std::ranges::max(totals.by_cause) == 0) return;
  std::array<Row, causes + most_calls_shown> rows{};
  for (std::size_t cause = 0; cause < causes; ++cause)
    rows[cause] = {.count = totals.by_cause[cause], .words = cause_words[cause].row};
  for (Row& row : std::span{rows}.subspan(causes)) {
    auto* most = std::ranges::max_element(totals.by_call);
    row.call = static_cast<std::size_t>(most - totals.by_call.begin());
    row.count = std::exchange(*most, 0);
    rows[static_cast<std::size_t>(Cause::call)].count -= row.count;
  }
  std::ranges::sort(rows, std::greater{}, &Row::count);
  page << "  What sent threads back to their kernel threads, or kept them there:\n";
  for (const Row& row : rows) {
    if (row.count == 0) break;
    page.add_cell(row.count, width);
    page << "  " << row.words;
    if (row.words.empty()) add_call_name(page, row.call);
    page << "\n";
  }
}

// Empty if no cause is common enough. A thread has to go back to end, so that is not counted.
std::string_view cause_to_blame(const Totals& totals) noexcept {
  std::array<std::uint64_t, causes> counts = totals.by_cause;
  counts[static_cast<std::size_t>(Cause::call)] -=
      std::min<std::uint64_t>(totals.by_call[SYS_rt_sigprocmask], totals.threads);
  const auto* most = std::ranges::max_element(counts);
  if (*most <= few_returns) return {};
  return cause_words[static_cast<std::size_t>(most - counts.begin())].verdict;
}

void add_verdict(Page& page, const Totals& totals, const Totals::OfName& sum,
                 std::string_view blamed) noexcept {
  const std::uint64_t waits = sum.waits_on_workers + sum.waits_on_kernel_threads;
  const std::chrono::microseconds cpu_time = cpu_time_in_user_mode() - cpu_time_at_first;
  page << "  ";
  if (has_given_up) {
    page << "hearth had to stand aside, for the reason that it gave earlier.\n";
    return;
  }
  const unsigned threads = totals.threads;
  if (threads >= std::max(many_threads, 4 * totals.most_at_once) && sum.fibers < threads / 2 &&
      std::cmp_less(cpu_time / long_work, threads)) {
    page << "Its threads end too soon for a move to a worker to pay, so there is little to gain.";
  } else if (cpu_time >= little_cpu_time && std::cmp_greater(cpu_time / long_work, waits)) {
    page << "Its threads mostly compute. hearth speeds up only waits, so there is little to gain.";
  } else if (waits < few_waits) {
    page << "Its threads seldom wait. hearth speeds up only waits, so there is little to gain.";
  } else if (sum.waits_on_workers >
             sum.waits_on_kernel_threads + (wakeups_of_return * sum.returns)) {
    page << "Most waits (" << 100 * sum.waits_on_workers / waits
         << "%) ran on workers, which is where hearth can gain.\n"
            "  If they were only sleeps on timers, expect more CPU time, since workers spin "
            "briefly.";
  } else {
    page << "There is little to gain, since its threads did not stay on workers"
         << (blamed.empty() ? "" : ":\n  ") << blamed << ".";
  }
  page << "\n  A program can also lose a little, so measure it with and without hearth.\n";
}

void print_statistics(long process) noexcept {
  static constinit Totals totals;
  static constinit Page page;
  tallies::read(totals);
  const std::optional<int> fd = first_stderr.find();
  if (!fd || (totals.threads == 1 && process != outspoken_process)) return;

  page.clear();
  page << "hearth: ";
  page.add_escaped(std::string_view{program_invocation_short_name}.substr(0, 64));
  page << " (pid " << static_cast<std::uint64_t>(process) << ")";
  if (totals.threads == 1) {
    page << " started no thread, so hearth did nothing for it.\n"
            "  Any child of it that starts threads has a report of its own.\n";
  } else {
    const Totals::OfName sum = sum_of(totals);
    // A thread that was started past hearth's pthread_create() is known only if it has a row.
    totals.threads = std::max(totals.threads, sum.threads);
    const std::string_view blamed = cause_to_blame(totals);
    page << ": " << sum.fibers << " of " << totals.threads << " threads ran as fibers.\n";
    add_threads(page, totals, sum);
    add_causes(page, totals);
    add_verdict(page, totals, sum, blamed);
  }
  page << "\n";
  write_all(*fd, page.view());
}

}  // namespace

void prepare() noexcept {
  if (!wants_statistics()) return;
  cpu_time_at_first = cpu_time_in_user_mode();
  set_last_words(at_exit);
}

void speak_without_threads() noexcept { outspoken_process = os::system_call(SYS_getpid); }

void say_why_not(std::string_view why) noexcept {
  if (has_given_up.exchange(true)) return;
  static constinit Text<1024> line;
  line << "hearth: this program runs on kernel threads, since " << why.substr(0, 900) << "\n";
  const std::uint64_t mask = set_mask(UINT64_MAX);
  write_all(first_stderr.find().value_or(STDERR_FILENO), line.view());
  set_mask(mask);
}

// A second thread that comes here must wait, or it would end the process before the first has
// printed. These are process ids, since a forked child inherits them.
void at_exit() noexcept {
  static constinit std::atomic<long> begun_in{0};
  static constinit std::atomic<long> ended_in{0};
  if (!wants_statistics()) return;
  const long process = os::system_call(SYS_getpid);
  const std::uint64_t mask = set_mask(UINT64_MAX);
  if (begun_in.exchange(process) != process) {
    print_statistics(process);
    ended_in = process;
  }
  while (ended_in != process) os::system_call(SYS_sched_yield);
  set_mask(mask);
}

}  // namespace hearth::detail::reports
