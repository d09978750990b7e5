#include "os/cpu_quota.hpp"

#include <array>
#include <sstream>
#include <string>
#include <vector>

#include "os/error.hpp"
#include "os/fd.hpp"

namespace hearth::detail::os {
namespace {

namespace fs = std::filesystem;

struct Mount {
  bool v2;
  fs::path group;  // the cgroup that the mount shows at its top
  fs::path point;
};

// Empty if it cannot be read. A std::ifstream's descriptor could leak to another thread's exec.
std::istringstream contents_of(const fs::path& path) {
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (const int error = last_error(); !file && (error == EMFILE || error == ENFILE)) {
    fail(error, "cannot read the CPU quota");
  }
  std::string text;
  std::array<char, 4096> chunk{};
  for (long count = 0; file && (count = ::read(file.get(), chunk.data(), chunk.size())) > 0;) {
    text.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return std::istringstream{text};
}

bool lists_cpu(const std::string& controllers) {
  return (',' + controllers + ',').find(",cpu,") != std::string::npos;
}

// mountinfo writes a space as \040.
std::string unescape(const std::string& text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 3 < text.size()) {
      const auto digit = [&](std::size_t offset) { return text[i + offset] - '0'; };
      plain += static_cast<char>((digit(1) * 64) + (digit(2) * 8) + digit(3));
      i += 3;
    } else {
      plain += text[i];
    }
  }
  return plain;
}

std::vector<Mount> cpu_mounts(const fs::path& root) {
  std::vector<Mount> mounts;
  std::istringstream file = contents_of(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields{line};
    std::string skipped;
    std::string group;
    std::string point;
    std::string type;
    std::string options;
    fields >> skipped >> skipped >> skipped >> group >> point;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (type == "cgroup2" || (type == "cgroup" && lists_cpu(options))) {
      mounts.push_back(
          {type == "cgroup2", unescape(group), root / fs::path{unescape(point)}.relative_path()});
    }
  }
  return mounts;
}

// Lines of /proc/self/cgroup read "id:controllers:path", with no controllers for v2.
std::optional<fs::path> own_group(const fs::path& root, bool v2) {
  std::istringstream file = contents_of(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

// No limit reads "max" in v2, which does not parse, and -1 in v1.
std::optional<double> quota_in(const fs::path& directory, bool v2) {
  double quota = 0;
  double period = 0;
  if (v2) {
    contents_of(directory / "cpu.max") >> quota >> period;
  } else {
    contents_of(directory / "cpu.cfs_quota_us") >> quota;
    contents_of(directory / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  for (const Mount& mount : cpu_mounts(root)) {
    const std::optional<fs::path> group = own_group(root, mount.v2);
    if (!group) continue;
    fs::path directory = mount.point;
    const auto consider = [&] {
      const std::optional<double> quota = quota_in(directory, mount.v2);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    };
    consider();
    for (const fs::path& step : group->lexically_relative(mount.group)) {
      if (step == "..") break;  // a cgroup namespace hides the rest
      directory /= step;
      consider();
    }
  }
  return tightest;
}

}  // namespace hearth::detail::os
