#include "inspect/overflow.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <mutex>
#include <string_view>

#include "inspect/sample.hpp"
#include "sched/worker.hpp"
#include "text/text.hpp"

namespace hearth::detail {
namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a handler has no argument
struct sigaction earlier_action;

// A handler may not allocate.
class Line {
 public:
  Line& operator<<(std::string_view text) noexcept {
    end_ = std::copy_n(text.begin(), std::min(std::ssize(text), bytes_.end() - end_), end_);
    return *this;
  }

  Line& operator<<(std::uint64_t number) noexcept {
    end_ = std::to_chars(end_, bytes_.end(), number).ptr;
    return *this;
  }

  void print() noexcept {
    [[maybe_unused]] const auto written =
        ::write(STDERR_FILENO, bytes_.data(), static_cast<std::size_t>(end_ - bytes_.data()));
  }

 private:
  std::array<char, 512> bytes_{};
  char* end_ = bytes_.data();
};

void report_if_overflow(const void* address) noexcept {
  const Worker* worker = Worker::current();
  const Fiber* fiber = worker != nullptr ? worker->running() : nullptr;
  if (fiber == nullptr || fiber->stack == nullptr) return;
  const auto below = reinterpret_cast<std::uintptr_t>(fiber->stack->low) -
                     reinterpret_cast<std::uintptr_t>(address);
  if (below == 0 || below > guard_bytes()) return;
  Line line;
  line << "hearth: fiber " << fiber->id << " \"";
  for (std::string_view name = fiber->belongings ? fiber->belongings->name() : ""; !name.empty();) {
    const std::size_t length = text::printable_length(name);
    line << (length != 0 ? name.substr(0, length) : "?");
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  (line << "\" overflowed its stack of " << bytes_of(fiber->stack_class) / 1024
        << " KiB; see stack_size\n")
      .print();
}

extern "C" void on_fault(int number, siginfo_t* fault, void* context) {
  report_if_overflow(fault->si_addr);
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    ::sigaction(number, &earlier_action, nullptr);  // a fault repeats when this returns
    if (fault->si_code <= 0) static_cast<void>(std::raise(number));
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(number, fault, context);
  } else {
    earlier_action.sa_handler(number);
  }
}

}  // namespace

void report_stack_overflows() {
  static std::once_flag once;
  std::call_once(once, [] {
    const auto no_sampling = begin_inspection();  // which has a handler of its own for a moment
    struct sigaction action{};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    ::sigaction(SIGSEGV, &action, &earlier_action);
  });
}

}  // namespace hearth::detail
