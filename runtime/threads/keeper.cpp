#include "threads/keeper.hpp"

#include <dlfcn.h>
#include <sys/resource.h>

#include <climits>
#include <cstdlib>
#include <hearth/detail/lasting.hpp>
#include <hearth/runtime.hpp>

#include "api/access.hpp"
#include "api/hosts.hpp"
#include "api/settings.hpp"
#include "hooks/signals.hpp"
#include "os/doorbell.hpp"
#include "os/own_descriptors.hpp"
#include "os/own_thread.hpp"
#include "os/thread.hpp"
#include "sched/lifecycle.hpp"
#include "threads/fiber_thread.hpp"
#include "threads/report.hpp"

namespace hearth::detail::keeper {
namespace {

// A thread that makes no system call for one or two of these goes back. Until then a spare thread
// stands in for its worker, so a shorter period would only cost more wakeups of the keeper.
constexpr Duration period = std::chrono::milliseconds{4};

constexpr Duration longest_start = std::chrono::milliseconds{100};

// A program that starts a thread less often than this starts a runtime each time.
constexpr Duration longest_alone = std::chrono::seconds{1};

// A signal for the process must find one of the program's threads, but a fault is the faulter's.
constexpr std::uint64_t helpers_mask = [] {
  std::uint64_t mask = UINT64_MAX;
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
    mask &= ~(1UL << (fault - 1));
  return mask & ~(3UL << 31U);  // nor may glibc's two be blocked
}();

struct ThreadSettings {
  static ThreadSettings of(pid_t thread) noexcept {
    ThreadSettings settings;
    os::system_call(SYS_sched_getaffinity, thread, sizeof settings.cpus, settings.cpus.data());
    settings.policy = os::system_call(SYS_sched_getscheduler, thread);
    settings.niceness = os::system_call(SYS_getpriority, PRIO_PROCESS, thread);
    return settings;
  }

  bool operator==(const ThreadSettings&) const = default;

  std::array<std::uint64_t, 32> cpus{};
  long policy = 0;
  long niceness = 0;
};

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): threads are the process's
constinit std::array<WorkerWatch, max_workers + max_spare_threads> watches;
constinit std::atomic<unsigned> watches_in_use{0};
constinit std::atomic<FiberThread*> applicants{nullptr};
constinit os::FutexWord applications{0};     // so far
constinit std::atomic<pid_t> own_thread{0};  // zero unless it is taking threads
constinit std::atomic<bool> has_new_thread{false};
constinit std::atomic<std::uint64_t> mains_last_mask{helpers_mask};  // for the handlers of exit()
constinit os::Doorbell bell;
constinit Crowding the_crowding;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

// A fiber's job, which stands for the application until it is destroyed.
class Carrier {
 public:
  explicit Carrier(FiberThread& fiber_thread) noexcept : fiber_thread_{&fiber_thread} {}
  void operator()() const noexcept { fiber_thread_->run_as_fiber(); }

 private:
  struct End {
    void operator()(FiberThread* fiber_thread) const noexcept {
      fiber_thread->end_application();
      fiber_thread->release();
    }
  };
  std::unique_ptr<FiberThread, End> fiber_thread_;
};

void start_fiber(Scheduler* scheduler, FiberThread& fiber_thread) noexcept try {
  Carrier carrier{fiber_thread};
  if (scheduler == nullptr) return;
  auto extras = std::make_unique<Extras>();
  extras->rename("thread " + std::to_string(fiber_thread.tally.thread) + " (" +
                 fiber_thread.tally.name.data() + ")");
  JobSource<void, Carrier> source{std::move(carrier)};
  Fiber& fiber = create_fiber_with_stack(*scheduler, source.recipe());
  fiber.extras = std::move(extras);
  launch_detached(fiber);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the thread will ask again
}

// Returns whether any thread has run since the last time.
bool send_hogs_back() noexcept {
  bool is_active = false;
  for (WorkerWatch& watch : std::span{watches}.first(watches_in_use)) {
    const pid_t thread = watch.thread.get();
    const bool has_called = std::exchange(watch.calls_seen, watch.calls.get()) != watch.calls_seen;
    is_active |= has_called || thread != 0;
    if (has_called || thread == 0) continue;
    watch.is_overdue.set(true);
    poke(thread);
  }
  return is_active;
}

const std::atomic<unsigned>* count_of_libcs_threads() noexcept {
  static const void* const count = ::dlsym(RTLD_DEFAULT, "__nptl_nthreads");
  return static_cast<const std::atomic<unsigned>*>(count);
}

class Keeper {
 public:
  // The wait keeps the descriptors that a start needs for a moment out of the program's way. It has
  // a limit, since a caller in a library's constructor holds the loader's lock, which a start
  // needs.
  void start() {
    const std::lock_guard lock{mutex_};
    if (is_retired_ || own_thread != 0) return;
    if (thread_.joinable()) thread_.join();
    const os::StartingOwnThreads starting;
    os::presize_descriptor_table();  // which is quick only while there is one thread
    os::own_descriptors::keep_high();
    has_tried_ = 0;
    was_alone_ = false;
    thread_ = std::thread{&Keeper::run, this};
    for (const Instant limit = os::now() + longest_start; has_tried_ == 0 && os::now() < limit;)
      os::futex_wait(has_tried_, 0, limit);
    while (own_thread == 0 && has_tried_ == 0) os::nap(period);
  }

  // The keeper outlasts the runtime, which waits for threads that only it can send back. One that
  // is still starting may be waiting for the caller, and is left to end both.
  void retire() noexcept {
    const std::lock_guard lock{mutex_};
    is_retired_ = true;
    if (thread_.joinable() && has_tried_ == 0) {
      own_thread = 0;
      must_end_ = true;
      bell.ring();
      return;
    }
    end_runtime();
    must_end_ = true;
    bell.ring();
    if (thread_.joinable()) thread_.join();
  }

 private:
  void run() noexcept {
    os::is_own_thread = true;
    os::name_this_thread("hearth-keeper");
    own_thread = ::gettid();
    find_host();
    has_tried_ = 1;
    os::futex_wake(&has_tried_);
    for (bool is_over = false; !is_over; admit_applicants_until(os::now() + period)) {
      bell.wait_unless([&] {
        admit_applicants();
        const bool is_busy = send_hogs_back();
        const bool may_be_needless = count_time_alone();
        is_over = must_end_ || (may_be_needless && ends_if_needless());
        return is_over || is_busy || may_be_needless;
      });
    }
    end_runtime();
    if (programs_threads() == 0) set_mask(mains_last_mask);
  }

  void admit_applicants() noexcept {
    FiberThread* next = applicants.exchange(nullptr);
    if (next == nullptr) return;
    find_host();
    hosts::with_newest([&next](Scheduler* scheduler) {
      while (next != nullptr) start_fiber(scheduler, *std::exchange(next, next->next_applicant));
    });
  }

  void admit_applicants_until(Instant until) noexcept {
    do {
      const std::uint32_t seen = applications;
      admit_applicants();
      os::futex_wait(applications, seen, until);
    } while (os::now() < until);
  }

  // The program's own runtime is used while it has one.
  void find_host() noexcept {
    const std::lock_guard making{runtime_mutex_};
    if (own_thread == 0 || hosts::newest() != nullptr) return;
    try {
      Options options{.checked = false};
      // NOLINTNEXTLINE(concurrency-mt-unsafe): hearth never sets one
      if (std::getenv("HEARTH_SPARE_THREADS") == nullptr)
        options.spare_threads = usual_spare_threads;
      runtime_ = RuntimeAccess::unseen(options);
      if (hosts::newest() != nullptr) return;
      reports::say_why_not("HEARTH_SPARE_THREADS is 0, and threads cannot do without them");
    } catch (const std::exception& error) {
      reports::say_why_not("hearth could not start its runtime: " + os::without_prefix(error));
    }
    runtime_.reset();
    is_retired_ = must_end_ = true;
    own_thread = 0;
  }

  void end_runtime() noexcept {
    std::unique_ptr<Runtime> ending;
    const std::lock_guard making{runtime_mutex_};
    own_thread = 0;
    ending = std::move(runtime_);
  }

  [[nodiscard]] unsigned programs_threads() noexcept {
    if (threads_in_process_ == nullptr) return UINT_MAX;
    const std::lock_guard making{runtime_mutex_};
    const unsigned own = 1 + (runtime_ ? RuntimeAccess::scheduler(*runtime_).threads() : 0);
    return *threads_in_process_ - own;
  }

  // Returns whether the program has one thread at most.
  bool count_time_alone() noexcept {
    const bool is_alone = programs_threads() <= 1;
    const bool stays_alone = std::exchange(was_alone_, is_alone) && is_alone;
    if (has_new_thread.exchange(false) || !stays_alone) alone_since_ = os::now();
    return is_alone;
  }

  // A program that is down to one thread for good is left as it was found, and one with none must
  // end: libc does that as the last thread ends, which may be this one. Nobody sends a hog back
  // while the runtime ends, so that is done first.
  bool ends_if_needless() noexcept {
    if (programs_threads() != 0 && os::now() - alone_since_ < longest_alone) return false;
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) return false;
    const pid_t self = own_thread.exchange(0);
    if (has_new_thread) {  // whose maker may have found the keeper running
      own_thread = self;
      return false;
    }
    do {
      os::nap(period);
    } while (send_hogs_back());
    end_runtime();
    admit_applicants();
    return true;
  }

  std::mutex mutex_;  // for starting and ending the thread
  std::thread thread_;
  std::atomic<bool> is_retired_{false};
  std::atomic<bool> must_end_{false};
  os::FutexWord has_tried_{0};  // to find a host

  const std::atomic<unsigned>* threads_in_process_ = count_of_libcs_threads();
  bool was_alone_ = false;
  Instant alone_since_;

  std::mutex runtime_mutex_;
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace

// The threads that it starts inherit the mask. Calls of libc, unlike set_mask(), bring the caller
// back first.
void start() noexcept {
  has_new_thread = true;
  if (is_running()) return;
  std::uint64_t mask = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &helpers_mask, &mask, sizeof mask);
  try {
    lasting<Keeper>().start();
  } catch (const std::exception& error) {
    reports::say_why_not("hearth could not start a thread of its own: " +
                         os::without_prefix(error));
  }
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
}

void retire(const char* why) noexcept {
  if (is_running()) reports::say_why_not(why);
  lasting<Keeper>().retire();
}

void forget_in_child() noexcept {
  std::construct_at(&lasting<Keeper>());
  for (WorkerWatch& watch : std::span{watches}.first(watches_in_use.exchange(0)))
    std::construct_at(&watch);
  std::construct_at(&the_crowding);
  applicants = nullptr;
  mains_last_mask = helpers_mask;
  own_thread = 0;
  os::own_descriptors::close_all_in_child();
}

bool is_running() noexcept { return own_thread.load(std::memory_order_relaxed) != 0; }

bool is_host(const Scheduler& scheduler) noexcept {
  return hosts::newest().load(std::memory_order_relaxed) == &scheduler && is_running();
}

bool has_common_settings() noexcept {
  const ThreadSettings own = ThreadSettings::of(0);
  return own.policy == SCHED_OTHER && own == ThreadSettings::of(own_thread);
}

void apply(FiberThread& fiber_thread) noexcept {
  fiber_thread.next_applicant = applicants;
  while (!applicants.compare_exchange_weak(fiber_thread.next_applicant, &fiber_thread)) {
  }
  ++applications;
  os::futex_wake(&applications);
  bell.ring();
}

WorkerWatch& watch_worker(WorkerId worker, pid_t thread) noexcept {
  for (unsigned seen = watches_in_use; seen <= index(worker);)
    watches_in_use.compare_exchange_weak(seen, index(worker) + 1);
  WorkerWatch& watch = watches[index(worker)];
  watch.thread.set(thread);
  watch.calls.set(watch.calls.get() + 1);
  bell.ring();
  return watch;
}

// While most workers are not, they take the others' fibers.
void note_crowding(WorkerId worker, unsigned workers, unsigned off_duty, Instant now) noexcept {
  if (index(worker) >= workers || !the_crowding.is_settled(now)) return;
  watches[index(worker)].crowded_at.set(now);
  const auto is_crowded = [now](const WorkerWatch& watch) {
    return now - watch.crowded_at.get() < Crowding::memory;
  };
  if (2 * std::ranges::count_if(std::span{watches}.first(workers), is_crowded) >=
      workers - off_duty)
    the_crowding.note(now);
}

Crowding& crowding() noexcept { return the_crowding; }

void note_thread_exit() noexcept {
  if (os::system_call(SYS_gettid) == os::system_call(SYS_getpid))
    mains_last_mask = set_mask(UINT64_MAX);
  bell.ring();
}

}  // namespace hearth::detail::keeper
