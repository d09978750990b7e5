// The atomics of the lock-free protocols. The model checker builds the same code over its own.
#pragma once

#ifdef HEARTH_ATOMIC_HEADER
#include HEARTH_ATOMIC_HEADER
#else
#include <atomic>

namespace hearth::detail {

template <class T>
using Atomic = std::atomic<T>;

}  // namespace hearth::detail
#endif
