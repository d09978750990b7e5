// The files that come with hearth-bench, wherever it has been installed or built.
#pragma once

#include <filesystem>
#include <string_view>

namespace bench {

inline constexpr std::string_view this_program = "/proc/self/exe";

// A relative path starts from hearth-bench's directory.
std::filesystem::path beside_self(std::string_view path);

std::filesystem::path manual_page(std::string_view name);

}  // namespace bench
