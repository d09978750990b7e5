#include "inspect/debugger.hpp"

#include <cstddef>
#include <mutex>

#include "inspect/awaited.hpp"

namespace hearth::detail {

// The script has the same fields in the same order. A change to them changes the version.
struct DebuggerIndex {  // NOLINT(misc-use-internal-linkage): an exported variable has this type
  std::size_t version;
  DebuggerEntry* runtimes;
  const void* resume_address;  // what a suspended fiber's saved registers end with
  const char* const* awaited_in_words;
  std::array<std::size_t, 15> offsets;
};

#ifdef __x86_64__
extern "C" [[gnu::visibility("hidden")]] const char hearth_resume;
constexpr const void* resume_address = &hearth_resume;
#else
constexpr const void* resume_address = nullptr;
#endif

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
extern "C" {
// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables,misc-use-internal-linkage)
[[gnu::used, gnu::visibility("default")]] constinit DebuggerIndex hearth_debugger_index{
    1,
    nullptr,
    resume_address,
    awaited_in_words.data(),
    {offsetof(Fiber, registered) + offsetof(ListLink<Fiber>, next), offsetof(Fiber, callee),
     offsetof(Fiber, caller), offsetof(Fiber, id), offsetof(Fiber, word), offsetof(Fiber, awaiting),
     offsetof(Fiber, descriptor), offsetof(Fiber, in_blocking_call), offsetof(Fiber, calling_since),
     offsetof(Fiber, saved), offsetof(Fiber, stack), offsetof(Fiber, extras),
     offsetof(Extras, name_for_debugger), offsetof(Stack, low), offsetof(Stack, bytes)}};
}
#pragma GCC diagnostic pop

namespace {

std::unique_lock<std::mutex> lock_index() {
  static std::mutex mutex;
  return std::unique_lock{mutex};
}

}  // namespace

DebuggerEntry::DebuggerEntry(const Scheduler& scheduler)
    : workers_{scheduler.topology().seats()}, storage_(workers_) {
  for (unsigned w = 0; w < workers_; ++w)
    storage_[w] = scheduler.resources(static_cast<WorkerId>(w)).registry.list();
  lists_ = storage_.data();
  const auto lock = lock_index();
  next_ = std::exchange(hearth_debugger_index.runtimes, this);
}

DebuggerEntry::~DebuggerEntry() {
  const auto lock = lock_index();
  DebuggerEntry** link = &hearth_debugger_index.runtimes;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

}  // namespace hearth::detail
