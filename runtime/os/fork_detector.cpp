#include "os/fork_detector.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <new>

#include "os/error.hpp"
#include "os/mapping.hpp"

namespace hearth::detail::os {
namespace {

// The kernel zeroes it in a child, before any handler of fork() runs. Its page is never unmapped,
// since the destructors of statics may still ask. A child that is forked while another thread makes
// it would wait for ever at a static's guard, whereas pthread_once() begins again.
std::atomic<unsigned>& number_or_zero() noexcept {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit std::atomic<unsigned>* number = nullptr;
  ::pthread_once(&once, [] {
    void* page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) die("there is no memory for the one page by which a fork is noticed");
    number = ::new (page) std::atomic<unsigned>{0};
    if (::madvise(page, 1, MADV_WIPEONFORK) != 0 || !advice_is_heeded())
      ::pthread_atfork(nullptr, nullptr, [] { *number = 0; });
  });
  return *number;  // NOLINT(clang-analyzer-core.*): pthread_once() has set it
}

}  // namespace

unsigned process_number() noexcept {
  static constinit std::atomic<unsigned> greatest{0};  // of this process and its ancestors
  std::atomic<unsigned>& number = number_or_zero();
  if (unsigned none = 0; number == none) number.compare_exchange_strong(none, ++greatest);
  return number;
}

ForkDetector::ForkDetector() noexcept : current_{&number_or_zero()}, number_{process_number()} {}

}  // namespace hearth::detail::os
