#include "inspect/overflow.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <mutex>
#include <string_view>

#include "inspect/sample.hpp"
#include "os/signal_handler.hpp"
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
  std::array<char, (4 * Extras::longest_name) + 128> bytes_{};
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
  std::array<char, 4> room{};
  for (std::string_view name = fiber->extras ? fiber->extras->name() : ""; !name.empty();)
    line << text::take_escaped(name, room);
  (line << "\" overflowed its stack of " << bytes_of(fiber->stack_class) / 1024
        << " KiB; see stack_size\n")
      .print();
}

extern "C" void on_fault(int number, siginfo_t* fault, void* context) {
  report_if_overflow(fault->si_addr);
  os::pass_fault_on(earlier_action, number, fault, context);
}

}  // namespace

void report_stack_overflows() {
  static std::once_flag once;
  std::call_once(once, [] {
    const auto no_sampling = begin_inspection();  // which has a handler of its own for a moment
    os::install_handler(SIGSEGV, on_fault, earlier_action);
  });
}

}  // namespace hearth::detail
