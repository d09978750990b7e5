// Waits for descriptors or for time. The kernel is asked at once and after each event, so every
// answer is its own.
#include <poll.h>
#include <sys/select.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "hooks/clocks.hpp"
#include "hooks/serve.hpp"
#include "io/transfer.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// A wait for more would cost more in subscriptions than a kernel thread's does.
constexpr std::size_t most_interests = 16;

class Interests {
 public:
  // Returns false if the wait is one for the kernel.
  bool add(int fd, int events) noexcept {
    const FileKind kind = traits_of(fd).kind;
    if (size_ == all_.size() || kind == FileKind::unknown || kind == FileKind::other) return false;
    if (kind == FileKind::epoll && may_have_signalfd()) return false;
    all_[size_++] = {fd, static_cast<short>(events), {}};
    return true;
  }

  // The same for the first `count` of a set of select()'s.
  bool add_set(std::span<const std::uint64_t> words, unsigned count, int events) noexcept {
    for (std::size_t word = 0; word < words.size(); ++word) {
      for (std::uint64_t bits = words[word]; bits != 0; bits &= bits - 1) {
        const auto fd = static_cast<int>(64 * word) + std::countr_zero(bits);
        if (std::cmp_less(fd, count) && !add(fd, events)) return false;
      }
    }
    return true;
  }

  std::span<Interest> all() noexcept { return std::span{all_}.first(size_); }

  [[nodiscard]] bool are_drained() noexcept {
    return std::ranges::all_of(all(), [](const Interest& each) {
      return (each.events & ~POLLPRI) == POLLIN && is_drained(each.fd, each.since.counts[0]) &&
             !Edges::find(each.fd)->has_ended();
    });
  }

 private:
  std::array<Interest, most_interests> all_;  // NOLINT(*-member-init): filled as they are added
  std::size_t size_ = 0;
};

// Before each look.
void mark(std::span<Interest> interests) noexcept {
  for (Interest& each : interests) {
    if (const Edges* edges = Edges::find(each.fd)) each.since = edges->mark();
  }
}

void write_time_left(const Call& call, timespec* into) noexcept {
  if (into == nullptr || call.until == never) return;
  *into = os::as_timespec(call.until - current_time());
}

// `look` marks the interests, and makes the call with no wait.
template <class Look>
Verdict look_until(Call& call, Duration limit, std::span<const Interest> interests,
                   Look look) noexcept {
  if (!call.is_under_way && interruption() != no_error) return Verdict::interrupted;
  for (;;) {
    const long ready = look();
    if (ready != 0 && ready != -EINTR) return call.finish(ready);
    if (call.until != never && current_time() >= call.until) return call.finish(0);
    if (!call.is_under_way && limit != Duration::max()) call.until = from_now(limit);
    if (const auto verdict = await(call, interests)) return *verdict;
  }
}

void note_absence(Call& call) noexcept {
  const Worker& worker = *Worker::current();
  call.absence.note(worker.running()->stopped_at, worker.core.now());
}

// A connection has about one edge for each wait.
void follow(const Interest& input) noexcept {
  const unsigned waits = input.since.counts[0];
  if (!Worker::current()->core.may_follow_packets(waits)) return;
  if (const FileTraits traits = traits_of(input.fd); traits.is_stream && !traits.is_unix)
    report_incoming_cpu(input.fd, waits);
}

// The kernel takes it from its start. One that had begun gets here only if a descriptor has been
// closed meanwhile.
Verdict without_interests(Call& call) noexcept {
  call.is_under_way = false;
  return Verdict::kernel;
}

std::optional<Duration> limit_in_ms(int limit) noexcept {
  return limit < 0 ? Duration::max() : std::chrono::milliseconds{limit};
}

std::optional<Duration> limit_at(const Call& call, std::size_t position) noexcept {
  const auto* limit = call.argument<const timespec*>(position);
  if (limit == nullptr) return Duration::max();
  return call.is_time(limit) ? std::optional{span_of(*limit)} : std::nullopt;
}

}  // namespace

std::optional<Duration> limit_of_poll(const Call& call) noexcept {
  const auto has_mask = [&](std::size_t at) { return call.argument<const void*>(at) != nullptr; };
  switch (call.number()) {
#ifdef SYS_poll
    case SYS_poll:
      return limit_in_ms(call.argument<int>(2));
    case SYS_epoll_wait:
      return limit_in_ms(call.argument<int>(3));
#endif
    case SYS_ppoll:
      return has_mask(3) ? std::nullopt : limit_at(call, 2);
    case SYS_epoll_pwait:
      return has_mask(4) ? std::nullopt : limit_in_ms(call.argument<int>(3));
    case SYS_epoll_pwait2:
      return has_mask(4) ? std::nullopt : limit_at(call, 3);
    case SYS_pselect6: {
      const auto* mask = call.argument<const void* const*>(5);
      const bool is_plain =
          mask == nullptr || (call.can_read(call.argument<const void*>(5)) && *mask == nullptr);
      return is_plain ? limit_at(call, 4) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

std::optional<Verdict> await(Call& call, std::span<const Interest> interests) noexcept {
  call.is_under_way = true;
  if (call.give_up == nullptr) {
    note_absence(call);
    if (interests.size() == 1 && (interests[0].events & POLLIN) != 0) follow(interests[0]);
    note_absence(call);
    const std::errc error = await_edge(interests, Custody::until_forgotten, call.until);
    if (error == std::errc::not_supported) return Verdict::kernel;
    if (error != no_error && interruption() != no_error) return Verdict::interrupted;
    return std::nullopt;
  }
  std::array<pollfd, most_interests> entries{};
  std::ranges::transform(interests, entries.begin(),
                         [](const Interest& each) { return pollfd{each.fd, each.events, 0}; });
  const long ready =
      os::system_call_unless(*call.give_up, SYS_ppoll, entries.data(), interests.size(),
                             os::Timeout::until(call.until).get(), nullptr);
  return ready == -EINTR && *call.give_up ? std::optional{Verdict::interrupted} : std::nullopt;
}

Verdict serve_poll(Call& call) noexcept {
  const std::optional<Duration> limit = limit_of_poll(call);
  const std::span entries{call.argument<pollfd*>(0), call.argument<unsigned>(1)};
  if (!limit || entries.size() > most_interests ||
      !(entries.empty() || call.can_read(entries.data())))
    return Verdict::kernel;
  Interests interests;
  for (const pollfd& entry : entries) {
    if (entry.fd >= 0 && !interests.add(entry.fd, entry.events)) return without_interests(call);
  }
  if (*limit == Duration::zero() && !call.is_under_way) return call.finish(call.make());
  const Verdict verdict = look_until(call, *limit, interests.all(), [&] {
    mark(interests.all());
    if (!call.is_under_way && interests.are_drained()) {
      for (pollfd& entry : entries) entry.revents = 0;
      return 0L;
    }
    timespec at_once{};
    return os::system_call(SYS_ppoll, entries.data(), entries.size(), &at_once, nullptr);
  });
  if (call.number() == SYS_ppoll) write_time_left(call, call.argument<timespec*>(2));
  return verdict;
}

Verdict serve_select(Call& call) noexcept {
  using Word = std::uint64_t;
  using Set = std::array<Word, FD_SETSIZE / 64>;
  constexpr std::array events{POLLIN, POLLOUT, POLLPRI};
  const std::optional<Duration> limit = limit_of_poll(call);
  const auto count = call.argument<unsigned>(0);
  if (!limit || count > FD_SETSIZE) return Verdict::kernel;
  const std::size_t words = (count + 63) / 64;

  std::array<Set, 3> wanted{};
  Interests interests;
  for (std::size_t set = 0; set < wanted.size(); ++set) {
    const auto* given = call.argument<const Word*>(1 + set);
    if (given == nullptr) continue;
    if (!call.can_read(given)) return Verdict::kernel;
    std::copy_n(given, words, wanted[set].begin());
    if (!interests.add_set({given, words}, count, events[set])) return without_interests(call);
  }
  if (*limit == Duration::zero() && !call.is_under_way) return call.finish(call.make());

  std::array<Set, 3> found{};
  const Verdict verdict = look_until(call, *limit, interests.all(), [&] {
    mark(interests.all());
    found = wanted;
    // A kernel thread waits here, since poll() would not wait on a hang-up that select() ignores.
    const bool is_on_kernel_thread = call.give_up != nullptr;
    // NOLINTNEXTLINE(misc-const-correctness): the kernel writes it
    os::Timeout time =
        is_on_kernel_thread ? os::Timeout::until(call.until) : os::Timeout{Duration{}};
    return os::system_call_unless(is_on_kernel_thread ? *call.give_up : os::never_give_up,
                                  SYS_pselect6, count, found[0].data(), found[1].data(),
                                  found[2].data(), time.get(), nullptr);
  });
  for (std::size_t set = 0; verdict == Verdict::done && call.result >= 0 && set < found.size();
       ++set) {
    if (auto* given = call.argument<Word*>(1 + set)) std::copy_n(found[set].begin(), words, given);
  }
  write_time_left(call, call.argument<timespec*>(4));
  return verdict;
}

// Unlike a poll, it holds on to its file.
Verdict serve_epoll(Call& call) noexcept {
  const std::optional<Duration> limit = limit_of_poll(call);
  const auto set = call.argument<int>(0);
  if (!call.use.has_begun()) {
    const FileTraits traits = traits_of(set);
    if (!limit || traits.kind != FileKind::epoll || may_have_signalfd()) return Verdict::kernel;
    if (*limit == Duration::zero()) return call.finish(call.make());
    if (!call.use.begin(set, traits)) return Verdict::kernel;
  }
  if (call.give_up != nullptr) call.use.hold();
  Interest interest{set, POLLIN, {}};
  return look_until(call, limit.value_or(Duration::max()), {&interest, 1}, [&] {
    return call.use.with_number([&](int fd) {
      interest.fd = fd;
      mark({&interest, 1});
      return os::system_call(SYS_epoll_pwait, fd, call.argument<void*>(1), call.argument<int>(2), 0,
                             nullptr);
    });
  });
}

Verdict serve_sleep(Call& call) noexcept {
  const bool has_clock = call.number() == SYS_clock_nanosleep;
  const clockid_t clock = has_clock ? call.argument<clockid_t>(0) : CLOCK_MONOTONIC;
  const int flags = has_clock ? call.argument<int>(1) : 0;
  const auto* time = call.argument<const timespec*>(has_clock ? 2 : 0);
  auto* left = flags == 0 ? call.argument<timespec*>(has_clock ? 3 : 1) : nullptr;
  if ((clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME) || (flags & ~TIMER_ABSTIME) != 0 ||
      !call.is_time(time) || (left != nullptr && !call.can_read(left))) {
    return Verdict::kernel;
  }
  if (!call.is_under_way && interruption() != no_error) return Verdict::interrupted;
  if (!call.is_under_way && flags == 0) call.until = from_now(span_of(*time));
  for (;;) {
    if (flags != 0)
      call.until = instant_of(clock, *time);  // again, since the clock may be set back
    if (call.is_under_way && current_time() >= call.until) return call.finish(0);
    if (const auto verdict = await(call, {})) {
      if (call.give_up != nullptr) write_time_left(call, left);
      return *verdict;
    }
  }
}

}  // namespace hearth::detail
