// The CPU quota that control groups put on this process, in cgroup v1 or v2.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace hearth::detail::os {

// Its calls throw std::system_error if the process is out of descriptors.
class CpuQuota {
 public:
  // `root` stands for "/", so that tests can supply a tree of their own.
  explicit CpuQuota(std::filesystem::path root = "/");

  // The tightest, in CPUs, on this process's cgroup or any ancestor that it can see. It looks for
  // the files again, and allocates, only if the process has been moved to another group.
  std::optional<double> read();

 private:
  // In v2, one file holds both numbers.
  struct Source {
    std::filesystem::path quota;
    std::optional<std::filesystem::path> period;
  };

  void append(const std::filesystem::path& path);
  void find_sources();
  std::optional<double> read(const Source& source);

  std::filesystem::path root_;
  std::filesystem::path groups_file_;
  std::string groups_;
  std::string text_;  // of the file last read
  std::vector<Source> sources_;
  std::map<std::filesystem::path, Fd> kept_;
};

}  // namespace hearth::detail::os
