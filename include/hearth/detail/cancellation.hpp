// Cancelling a fiber, and hearing of that.
#pragma once

#include <functional>

namespace hearth::detail {

struct Fiber;

// Throws std::logic_error on a plain thread, naming `call`.
Fiber& calling_fiber(const char* call);

void cancel_task(Fiber& fiber) noexcept;

// For the fiber itself. Its canceller runs `listener`, or this call if there has been one.
void on_cancellation(Fiber& fiber, std::function<void()> listener);

}  // namespace hearth::detail
