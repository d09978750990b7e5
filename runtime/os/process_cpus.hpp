// The CPUs that the process may use, for a thread that has no runtime to ask.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <filesystem>

#include "os/cpu_set.hpp"

namespace hearth::detail::os {

// The union of its threads' masks, since any one of them may be pinned.
inline CpuSet process_cpus() noexcept {
  CpuSet all;
  const auto add = [&all](long thread) {
    if (const std::optional<CpuSet> own = CpuSet::of(static_cast<pid_t>(thread))) all.add(*own);
  };
  try {
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"})
      add(std::strtol(task.path().filename().c_str(), nullptr, 10));
  } catch (const std::exception&) {  // there is no /proc, or no descriptor to read it with
    add(0);
    add(::getpid());
  }
  return all;
}

}  // namespace hearth::detail::os
