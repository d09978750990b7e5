// What keeps a worker from running a thread by loading that thread's pointer.
#pragma once

#include <optional>
#include <string>

namespace hearth::detail {

// Returns why this process cannot have a thread's pointer loaded on another thread at all, as a
// clause for the user, or nothing if it can.
std::optional<std::string> find_obstacle();

}  // namespace hearth::detail
