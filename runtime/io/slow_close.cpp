#include "io/slow_close.hpp"

#include <linux/sockios.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "sched/wait.hpp"
#include "sync/thread_pool.hpp"

namespace hearth::detail {
namespace {

constexpr off_t large_file = 1 << 20;

Duration linger_time(int socket) noexcept {
  linger setting{};
  socklen_t size = sizeof setting;
  ::getsockopt(socket, SOL_SOCKET, SO_LINGER, &setting, &size);
  if (setting.l_onoff == 0) return Duration::zero();
  return setting.l_linger < 0 ? Duration::max() : std::chrono::seconds{setting.l_linger};
}

// A close with input unread resets the connection at once.
bool awaits_peer(int socket) noexcept {
  int unsent = 0;
  int unread = 0;
  return ::ioctl(socket, SIOCOUTQ, &unsent) == 0 && unsent != 0 &&
         ::ioctl(socket, SIOCINQ, &unread) == 0 && unread == 0 && os::events_now(socket, 0) == 0;
}

}  // namespace

bool lingers(int socket) noexcept { return linger_time(socket) != Duration::zero(); }

// No event tells that the peer has acknowledged everything.
void close_lingering(os::Fd socket) noexcept {
  using namespace std::chrono_literals;
  const Instant until = from_now(linger_time(socket.get()));
  for (Duration pause = 100us;
       awaits_peer(socket.get()) && current_time() < until && interruption() == no_error;
       pause = std::min<Duration>(2 * pause, 20ms)) {
    Waiter alone;
    static_cast<void>(block(Awaiting::close, alone, Interrupt::cancel_or_deadline,
                            std::min(until, from_now(pause))));
  }
  const linger off{};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &off, sizeof off);
}

// No name leads to it, so nobody can tell how soon it closes, and the caller need not wait.
void close_file(os::Fd file) noexcept try {
  struct stat about{};
  if (::fstat(file.get(), &about) != 0 || about.st_nlink != 0 || about.st_size < large_file) return;
  const auto call = std::make_shared<ThreadPool::Call>();
  call->work = [own = std::make_shared<os::Fd>(std::move(file))] {};
  static_cast<void>(
      (*fiber_worker()->scheduler().config().blocking_pools)[PoolKind::file].submit(call));
} catch (...) {  // NOLINT(bugprone-empty-catch): it then closes here
}

}  // namespace hearth::detail
