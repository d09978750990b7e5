// The handler writes each signal's number to a pipe. A signalfd would need every thread in the
// process to block the signal, which a library cannot arrange.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <hearth/signals.hpp>
#include <hearth/stream.hpp>
#include <map>
#include <optional>
#include <thread>

#include "fiber/sanitizers.hpp"
#include "io/unblocker.hpp"
#include "os/fd.hpp"

namespace hearth {
namespace {

struct Route {
  std::atomic<int> pipe{-1};
  std::atomic<pid_t> process{0};
  std::atomic<int> handlers_inside{0};
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a handler has no argument
constinit std::array<Route, NSIG> routes;

Route& route_of(int number) noexcept { return routes[static_cast<std::size_t>(number)]; }

extern "C" void forward_signal(int number) {
  const int saved = errno;
  Route& route = route_of(number);
  ++route.handlers_inside;
  if (route.process != ::getpid()) {  // a forked child, whose signals are not its parent's
    static_cast<void>(std::signal(number, SIG_DFL));
    static_cast<void>(std::raise(number));
  } else if (const int pipe = route.pipe; pipe >= 0) {
    const auto byte = static_cast<std::byte>(number);
    [[maybe_unused]] const ssize_t dropped_if_full = ::write(pipe, &byte, 1);
  }
  --route.handlers_inside;
  errno = saved;
}

}  // namespace

struct Signals::State {
  explicit State(Pipe opened) noexcept : pipe{std::move(opened)} {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    unblocker.reset();
    for (const auto& [number, action] : earlier) {
      ::sigaction(number, &action, nullptr);
      route_of(number).pipe = -1;
      while (route_of(number).handlers_inside != 0) std::this_thread::yield();
    }
  }

  Result<void> add(int number) {
    struct sigaction before{};
    if (earlier.contains(number)) return {};
    if (number == SIGKILL || number == SIGSTOP || ::sigaction(number, nullptr, &before) != 0) {
      return std::errc::invalid_argument;
    }
    int unused = -1;
    if (!route_of(number).pipe.compare_exchange_strong(unused, pipe.writer.native_handle())) {
      return std::errc::device_or_resource_busy;
    }
    route_of(number).process = ::getpid();
    earlier[number] = before;
    struct sigaction action{};
    action.sa_handler = forward_signal;
    // ThreadSanitizer runs a handler only once its thread is out of any raw system call.
    action.sa_flags = SA_ONSTACK | (detail::sanitizers::has_tsan() ? 0 : SA_RESTART);
    ::sigaction(number, &action, nullptr);
    return {};
  }

  Result<void> unblock_all() try {
    sigset_t blocked;
    sigset_t wanted;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    sigemptyset(&wanted);
    bool any = false;
    for (const auto& each : earlier) {
      if (sigismember(&blocked, each.first) == 1) any = sigaddset(&wanted, each.first) == 0;
    }
    if (any) unblocker.emplace(wanted);
    return {};
  } catch (const std::system_error& error) {
    return error.code();
  }

  Pipe pipe;
  detail::os::Fd spare_reader{::fcntl(pipe.reader.native_handle(), F_DUPFD_CLOEXEC, 0)};
  std::map<int, struct sigaction> earlier;
  std::optional<detail::Unblocker> unblocker;
};

Signals::Signals(std::unique_ptr<State> state) noexcept : state_{std::move(state)} {}
Signals::Signals(Signals&& other) noexcept = default;
Signals& Signals::operator=(Signals&& other) noexcept = default;
Signals::~Signals() = default;

Result<Signals> Signals::catching(std::initializer_list<int> numbers) {
  Result<Pipe> pipe = Pipe::open();
  if (!pipe) return pipe.error();
  auto state = std::make_unique<State>(std::move(*pipe));
  if (!state->spare_reader) return std::errc::too_many_files_open;
  for (const int number : numbers) {
    if (const Result<void> added = state->add(number); !added) return added.error();
  }
  return state->unblock_all().transform([&] { return Signals{std::move(state)}; });
}

// A duplicate keeps the pipe open, or the handler's next write would raise SIGPIPE.
void Signals::close() noexcept {
  if (state_) state_->pipe.reader.close();
}

int detail::input_of(const Signals& signals) noexcept { return signals.state_->spare_reader.get(); }

Result<int> Signals::wait() {
  if (!state_) return std::errc::bad_file_descriptor;
  std::byte number{};
  return state_->pipe.reader.read_exact({&number, 1}).transform([&] {
    return std::to_integer<int>(number);
  });
}

}  // namespace hearth
