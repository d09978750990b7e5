#include "os/mapping.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>

#include "os/error.hpp"

namespace hearth::detail::os {
namespace {

constexpr int madv_guard_install = 102;  // Linux 6.13; older headers lack the name

}  // namespace

bool advice_is_heeded() noexcept {
  // Unlike a static's guard, this begins again in a forked child.
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit bool heeded = false;
  ::pthread_once(&once, [] { heeded = ::madvise(nullptr, 0, -1) != 0; });
  return heeded;
}

Mapping::Mapping(std::size_t bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (start == MAP_FAILED) {
    const int error = last_error();
    fail(error,
         "cannot map " + std::to_string(bytes) + " bytes (" +
             (error == EAGAIN ? "under mlockall, see `ulimit -l`)"
                              : "see `ulimit -v`, vm.overcommit_memory and vm.max_map_count)"));
  }
  bytes_ = {static_cast<std::byte*>(start), bytes};
  // A huge page would make a whole stack resident at its first touch.
  ::madvise(start, bytes, MADV_NOHUGEPAGE);
}

Mapping::Mapping(Mapping&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void install_guard(std::span<std::byte> pages) {
  // A guard region lives in the page tables. mprotect splits the mapping instead, and a process may
  // hold only so many.
  if (advice_is_heeded() && ::madvise(pages.data(), pages.size(), madv_guard_install) == 0) return;
  if (::mprotect(pages.data(), pages.size(), PROT_NONE) == 0) return;
  const int error = last_error();
  fail(error,
       "cannot guard another fiber stack: under mlockall or before Linux 6.13, each takes two of "
       "the mappings that vm.max_map_count allows");
}

void release_pages(std::span<std::byte> range) noexcept {
  const auto page = static_cast<std::size_t>(::getpagesize());
  void* first = range.data();
  std::size_t bytes = range.size();
  if (std::align(page, page, first, bytes) != nullptr) {
    ::madvise(first, bytes - (bytes % page), MADV_DONTNEED);
  }
}

std::size_t resident_pages(std::span<std::byte> range) noexcept {
  const auto page = static_cast<std::size_t>(::getpagesize());
  std::array<unsigned char, 4096> states{};
  const std::size_t pages = range.size() / page;
  const std::span seen = std::span{states}.first(std::min(pages, states.size()));
  ::mincore(range.data() + ((pages - seen.size()) * page), seen.size() * page, seen.data());
  return static_cast<std::size_t>(
      std::ranges::count_if(seen, [](unsigned state) { return (state & 1U) != 0; }));
}

}  // namespace hearth::detail::os
