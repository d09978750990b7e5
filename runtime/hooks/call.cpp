#include "hooks/call.hpp"

#include <array>
#include <atomic>

namespace hearth::detail {
namespace {

constexpr unsigned page_bits = 12;

// Each entry is a page's number, under the low bits of the count of changes as of its trial.
constexpr unsigned changes_at = 64 - 20;

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): memory is the process's
constinit std::array<std::atomic<std::uint64_t>, 512> readable_pages{};
constinit std::atomic<std::uint64_t> mapping_changes{1};
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

// rt_sigprocmask() reads its mask before it finds that it has been asked nothing.
bool is_readable(std::uintptr_t address) noexcept {
  const std::uint64_t page = address >> page_bits;
  if (page == 0 || page >> changes_at != 0) return false;
  const std::uint64_t entry =
      page | (mapping_changes.load(std::memory_order_relaxed) << changes_at);
  std::atomic<std::uint64_t>& known = readable_pages[page % readable_pages.size()];
  if (known.load(std::memory_order_relaxed) == entry) return true;
  if (os::system_call(SYS_rt_sigprocmask, -1, page << page_bits, nullptr, sizeof entry) != -EINVAL)
    return false;
  known.store(entry, std::memory_order_relaxed);
  return true;
}

void forget_readable_pages() noexcept { ++mapping_changes; }

}  // namespace hearth::detail
