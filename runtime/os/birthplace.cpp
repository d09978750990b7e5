#include "os/birthplace.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <new>

#include "os/mapping.hpp"

namespace hearth::detail::os {
namespace {

// The kernel zeroes it in a child, before any handler of fork() runs. Its page is never unmapped,
// since the destructors of statics may still ask.
std::atomic<unsigned>& number_or_zero() {
  static std::atomic<unsigned>& number = []() -> auto& {
    static const Mapping& page = *new Mapping{1};
    ::madvise(page.data(), 1, MADV_WIPEONFORK);
    if (!advice_is_heeded()) ::pthread_atfork(nullptr, nullptr, [] { number_or_zero() = 0; });
    return *::new (page.data()) std::atomic<unsigned>{0};
  }();
  return number;
}

}  // namespace

unsigned process_number() {
  static constinit std::atomic<unsigned> greatest{0};  // of this process and its ancestors
  std::atomic<unsigned>& number = number_or_zero();
  if (unsigned none = 0; number == none) number.compare_exchange_strong(none, ++greatest);
  return number;
}

Birthplace::Birthplace() : current_{&number_or_zero()}, number_{process_number()} {}

}  // namespace hearth::detail::os
