/// @file
/// Settings for a runtime and for a fiber.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <hearth/fiber_info.hpp>
#include <hearth/policy.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace hearth {

class Group;
class Home;

/// The most workers that a runtime can have.
inline constexpr unsigned max_workers = 8192;

/// The most spare threads that a runtime can have.
inline constexpr unsigned max_spare_threads = 1024;

/// As the capacity of a Channel or the limit of a Scope: none.
inline constexpr std::size_t unbounded = SIZE_MAX;

/// How sockets are carried. Both wait in epoll; `uring` then makes the reads and writes of many
/// fibers in one system call.
enum class IoBackend : std::uint8_t { uring, epoll };

/// Settings for Options::virtual_time.
struct VirtualTime {
  /// Decides the order in which runnable fibers run. `HEARTH_SEED`; by default 0.
  std::optional<std::uint64_t> seed{};
};

/// Settings for a Runtime. What is left unset comes from the environment variable named, and
/// failing that from the machine.
///
///     hearth::Runtime runtime{hearth::Options{.workers = 2}};
struct Options {
  /// From 1 to max_workers. `HEARTH_WORKERS`; by default one for each usable hardware thread.
  std::optional<unsigned> workers{};

  /// `HEARTH_POLICY`; by default `default`.
  std::optional<Policy> policy{};

  /// `HEARTH_IO`; by default io_uring where it works, and epoll elsewhere. A back end that is asked
  /// for by name and does not work is an error.
  std::optional<IoBackend> io{};

  /// An hwloc XML file or synthetic description (`pack:2 l3:1 core:4 pu:2`) to schedule for,
  /// unpinned, instead of this machine. `HEARTH_TOPOLOGY`.
  std::optional<std::string> topology{};

  /// Whether to pin workers to hardware threads. `HEARTH_PIN`; by default on. Workers are never
  /// pinned under a CPU quota, on an injected topology, or when they outnumber the threads.
  std::optional<bool> pin{};

  /// Bytes of stack for a fiber, from 16 KiB to 1 GiB, rounded up to a power of two. Only the pages
  /// that a fiber touches take memory.
  std::size_t stack_size = std::size_t{256} * 1024;

  /// The most calls of blocking() that may execute at once, at least 1. It holds as
  /// BlockingPoolOptions::threads does. If it is unset, 64 execute at once, but a call that is in
  /// one of hearth's waits frees its place for any other, up to 1,024 threads in all. Threads start
  /// when needed, and end after two idle seconds.
  std::optional<unsigned> blocking_threads{};

  /// The most fibers that may exist at once, at least 1. A spawn past it throws a
  /// `std::system_error` with `std::errc::resource_unavailable_try_again`. A limit makes every
  /// spawn and every end update one shared counter.
  std::size_t max_fibers = unbounded;

  /// Receives each exception that ended a fiber and that nobody joined, except a cancelled fiber's
  /// own `std::errc::operation_canceled`, as value() or an adapter throws it. It may be called on
  /// any thread, and must not throw. By default the exception is printed and the process
  /// terminates, unless the Task or Scope went because its owner had an exception of its own.
  std::function<void(std::exception_ptr)> on_unhandled_exception{};

  /// Reports a fiber that has held its worker this long, at least 1 ms, without a wait or a call
  /// that could give way. It looks four times in that long, and takes a thread. It reads the
  /// stalled stack as Runtime::fibers() does, so a `sleep` or `poll` that stalls returns early with
  /// `EINTR`.
  std::optional<std::chrono::nanoseconds> stall_limit{};

  /// Receives each stall once, on that thread, and must not throw. By default it is printed.
  std::function<void(const FiberInfo&)> on_stall{};

  /// Prints Runtime::dump() on standard error at each such signal, such as `SIGUSR1`, from a thread
  /// of its own. Signals that come together give one dump. One Runtime or Signals at a time can
  /// have a signal.
  std::optional<int> dump_signal{};

  /// Installs a handler for SIGSEGV that names a fiber whose stack has overflowed, and then passes
  /// any fault on to the handler before it. It stays for the life of the process.
  bool report_stack_overflow = false;

  /// The most threads, up to max_spare_threads, that may stand in for stuck workers, so that a call
  /// which blocks its thread, or computes for long, does not stop the other fibers.
  /// `HEARTH_SPARE_THREADS`; by default 256, or 0 if `workers` or `HEARTH_WORKERS` is 1. They start
  /// when first needed, even where the machine has only one CPU. A fiber that is pinned to a worker
  /// never runs on one, and a policy that does not steal uses none.
  std::optional<unsigned> spare_threads{};

  /// For tests: the clock stands still while any fiber can run, and then jumps to the next timer.
  /// RuntimeClock reads it. There is one worker and no spare thread, and the same seed gives the
  /// same order every time. `VirtualTime{}` turns it on. docs/testing.md has the limits.
  ///
  /// The seed also chooses among select()'s ready channels. It may let the caller run on at any
  /// call but this_fiber::yield(), which always lets another fiber run. Stalls are not reported.
  std::optional<VirtualTime> virtual_time{};

  /// For tests: each call that can wait or give way moves its fiber to another thread, unless that
  /// is pinned, and overwrites `errno`. A fiber that locks a Mutex that it holds is named, and ends
  /// the process. `stall_limit` defaults to a second, and `workers` to two or more.
  /// `HEARTH_CHECKED`; by default off.
  ///
  /// A call that needs nothing of the runtime, such as a finished call_once(), moves no fiber. With
  /// checks off, each call that could move tests one flag, which is 2 to 3% of a yield or of an
  /// uncontended lock and unlock.
  std::optional<bool> checked{};
};

/// Which of the fibers waiting for one worker runs first. None of them starves.
enum class Priority : std::int8_t { background = -1, normal = 0, high = 1 };

/// Settings for one fiber.
///
///     auto task = hearth::spawn({.stack_size = 1 << 20}, parse_deeply_nested_input);
struct SpawnOptions {
  /// For this_fiber::name(). It is copied, and may have up to 256 bytes.
  std::string_view name{};

  /// As Options::stack_size, which is the default.
  std::optional<std::size_t> stack_size{};

  /// Its rank among the fibers waiting for a worker.
  Priority priority = Priority::normal;

  /// Pins the fiber to this worker for its whole life. It then waits for that worker even when
  /// others are idle.
  std::optional<unsigned> worker{};

  /// The group that the fiber joins. The Group object may be destroyed before the fiber ends.
  const Group* group = nullptr;

  /// The data that the fiber uses. Its whole life is then as a Home::visit(), unless it is
  /// pinned. The Home may be destroyed before the fiber ends.
  const Home* home = nullptr;

  /// Bounds the fiber's waits, as a Deadline around its whole life would. Deadline::current() gives
  /// the caller's. For a Scope's child, the earliest of this and those that it inherits applies.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
};

}  // namespace hearth
