#include "hooks/shared_pages.hpp"

#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>

namespace hearth::detail::shared_pages {
namespace {

// Pages that are a multiple of this apart have one flag, which is never cleared.
constexpr std::size_t flags = std::size_t{1} << 18U;
constexpr std::size_t page_bytes = 4096;

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): memory is the process's
constinit std::array<std::atomic<bool>, flags> is_shared{};

void add(std::uintptr_t begin, std::size_t bytes) noexcept {
  const std::size_t pages = std::min((bytes / page_bytes) + 1, flags);
  for (std::size_t page = 0; page < pages; ++page)
    is_shared[((begin / page_bytes) + page) % flags].store(true, std::memory_order_relaxed);
}

std::size_t bytes_mapped_by(const Call& call) noexcept {
  if (call.number() != SYS_shmat)
    return call.argument<std::size_t>(call.number() == SYS_mmap ? 1 : 2);
  shmid_ds segment{};
  const bool is_known = os::system_call(SYS_shmctl, call.argument<int>(0), IPC_STAT, &segment) == 0;
  return is_known ? segment.shm_segsz : SIZE_MAX;
}

}  // namespace

// Each line begins like "7f00-7f10 rw-s".
void find_existing() {
  std::FILE* maps = std::fopen("/proc/self/maps", "re");
  if (maps == nullptr) return add(0, SIZE_MAX);
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  char sharing = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote them
  while (std::fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %*3c%c%*[^\n]", &begin, &end, &sharing) ==
         3) {
    if (sharing == 's') add(begin, end - begin);
  }
  static_cast<void>(std::fclose(maps));
}

bool are_mapped_by(const Call& call) noexcept {
  if (call.number() == SYS_mmap) return (call.argument<unsigned>(3) & MAP_SHARED) != 0;
  if (call.number() == SYS_mremap) return may_include(call.argument<const void*>(0));
  return call.number() == SYS_shmat;
}

long map(const Call& call) noexcept {
  const long address = call.make();
  if (address > 0) add(static_cast<std::uintptr_t>(address), bytes_mapped_by(call));
  return address;
}

bool may_include(const void* address) noexcept {
  return is_shared[reinterpret_cast<std::uintptr_t>(address) / page_bytes % flags].load(
      std::memory_order_relaxed);
}

}  // namespace hearth::detail::shared_pages
