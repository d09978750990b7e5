// A cancelled fiber that ends by throwing its cancellation has done what it was asked, and is not
// reported. The runtime knows that exception as a std::system_error; a library has its own.
#pragma once

#include <exception>

namespace hearth::detail {

using CancellationTest = bool (*)(const std::exception&) noexcept;

// For an adapter that is passing the caller's cancellation to its library. It does nothing on a
// plain thread.
void expect_cancellation(CancellationTest is_cancellation);

}  // namespace hearth::detail
