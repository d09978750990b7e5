#include "run/engine.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "api/offspring.hpp"
#include "hooks/serve.hpp"
#include "hooks/trap.hpp"
#include "os/own_thread.hpp"
#include "run/executable.hpp"
#include "text/text.hpp"
#include "threads/report.hpp"

namespace hearth::detail {
namespace {

// Stands in until the first thread, so that the process reports however it ends.
class ExitWatch final : public CallHandler {
 public:
  void on_call(Call& call) noexcept override {
    if (call.number() == SYS_exit_group) reports::at_exit();
    call.verdict = oversee(call, this_caller().deferral.is_active);
  }

  Duration time_on_workers(pid_t /*thread*/) noexcept override { return {}; }
  void start_afresh_in_child() noexcept override {}
};

// hearth-run cannot look at the programs that a script goes on to start.
bool stands_aside() noexcept {
  static const bool is_go = [] {
    const int error = errno;
    const bool found = Executable::read("/proc/self/exe").is_go;
    if (found) reports::say_why_not(std::string{"it "} + about_go);
    errno = error;
    return found;
  }();
  return is_go;
}

bool was_launched() noexcept {
  const char* process = std::getenv(launched_variable);  // NOLINT(concurrency-mt-unsafe)
  return process != nullptr && text::parse_count(process) == static_cast<unsigned>(::getpid());
}

}  // namespace
}  // namespace hearth::detail

bool hearth_engine_before_thread() noexcept {
  namespace hd = hearth::detail;
  if (hd::os::is_own_thread) return true;
  if (!hd::stands_aside()) hd::before_new_thread();
  return false;
}

void hearth_engine_watch() noexcept {
  namespace hd = hearth::detail;
  if (!hd::was_launched() || hd::stands_aside()) return;
  if (const std::optional<std::string>& refusal = hd::catch_system_calls())
    return hd::reports::say_why_not(*refusal);
  static constinit hd::ExitWatch watch;
  if (hd::current_call_handler() == nullptr) hd::set_call_handler(watch);
  hd::reports::prepare();
  hd::reports::speak_without_threads();
}
