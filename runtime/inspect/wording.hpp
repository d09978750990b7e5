// Fibers as text.
#pragma once

#include <hearth/fiber_info.hpp>
#include <span>
#include <string>

namespace hearth::detail {

// Each as FiberInfo::to_string() gives it, with a blank line between.
std::string describe(std::span<const FiberInfo> fibers);

}  // namespace hearth::detail
