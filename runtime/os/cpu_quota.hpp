// The CPU quota that control groups put on this process.
#pragma once

#include <filesystem>
#include <optional>

namespace hearth::detail::os {

// The tightest quota, in CPUs, on this process's cgroup or any ancestor, in cgroup v1 or v2.
// `root` stands for "/", so that tests can supply a tree of their own. Throws
// std::system_error if the process is out of descriptors.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace hearth::detail::os
