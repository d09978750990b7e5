#include "os/fork_detector.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <new>

#include "os/error.hpp"
#include "os/mapping.hpp"

namespace hearth::detail::os {
namespace {

// The kernel zeroes it in a child, before any handler of fork() runs. Its page is never unmapped,
// since the destructors of statics may still ask.
std::atomic<unsigned>& number_or_zero() noexcept {
  static std::atomic<unsigned>& number = []() -> auto& {
    void* page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) die("there is no memory for the one page by which a fork is noticed");
    if (::madvise(page, 1, MADV_WIPEONFORK) != 0 || !advice_is_heeded())
      ::pthread_atfork(nullptr, nullptr, [] { number_or_zero() = 0; });
    return *::new (page) std::atomic<unsigned>{0};
  }();
  return number;
}

// A child that was forked while another thread made the page would wait for it for ever.
[[gnu::constructor]] void make_number_at_load() noexcept { number_or_zero(); }

}  // namespace

unsigned process_number() noexcept {
  static constinit std::atomic<unsigned> greatest{0};  // of this process and its ancestors
  std::atomic<unsigned>& number = number_or_zero();
  if (unsigned none = 0; number == none) number.compare_exchange_strong(none, ++greatest);
  return number;
}

ForkDetector::ForkDetector() noexcept : current_{&number_or_zero()}, number_{process_number()} {}

}  // namespace hearth::detail::os
