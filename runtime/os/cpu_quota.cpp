#include "os/cpu_quota.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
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

// A std::ifstream's descriptor could leak to another thread's exec.
int open_file(const fs::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (const int error = last_error(); file < 0 && (error == EMFILE || error == ENFILE)) {
    fail(error, "cannot read the CPU quota");
  }
  return file;
}

// Adds nothing if it cannot be read.
void append_from(const Fd& file, std::string& text) {
  std::array<char, 4096> chunk{};
  for (long done = 0, count = 0;
       (count = ::pread(file.get(), chunk.data(), chunk.size(), done)) > 0; done += count) {
    text.append(chunk.data(), static_cast<std::size_t>(count));
  }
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
  std::string text;
  append_from(Fd{open_file(root / "proc/self/mountinfo")}, text);
  std::istringstream file{text};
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
std::optional<fs::path> own_group(const std::string& groups, bool v2) {
  std::istringstream file{groups};
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

// The directories of `group` and its ancestors, as far as the mount shows them. Both paths start
// from the root of the process's cgroup namespace, and lead out of it with "..".
std::vector<fs::path> ancestry(const Mount& mount, const fs::path& group) {
  const fs::path top = mount.group.relative_path();
  const fs::path own = group.relative_path();
  const auto [in_top, in_own] = std::ranges::mismatch(top, own);
  const auto leads_up = [](const fs::path& step) { return step == ".."; };
  if (std::any_of(in_own, own.end(), leads_up) || !std::all_of(in_top, top.end(), leads_up))
    return {};
  std::vector directories{mount.point};
  if (in_top != top.end()) return directories;  // the namespace hides the way down
  for (auto step = in_own; step != own.end(); ++step)
    directories.push_back(directories.back() / *step);
  return directories;
}

}  // namespace

CpuQuota::CpuQuota(fs::path root)
    : root_{std::move(root)}, groups_file_{root_ / "proc/self/cgroup"} {}

std::optional<double> CpuQuota::read() {
  text_.clear();
  append(groups_file_);
  if (text_ != groups_) find_sources();
  std::optional<double> tightest;
  for (const Source& source : sources_) {
    const std::optional<double> quota = read(source);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

// A program that must get its own numbers cannot have files opened behind its back.
void CpuQuota::append(const fs::path& path) {
  if (!own_descriptors::are_kept_high()) return append_from(Fd{open_file(path)}, text_);
  if (!kept_.contains(path)) kept_.emplace(path, Fd::own(open_file(path)));
  append_from(kept_.at(path), text_);
}

void CpuQuota::find_sources() {
  std::vector<Source> found;
  for (const Mount& mount : cpu_mounts(root_)) {
    const std::optional<fs::path> group = own_group(text_, mount.v2);
    if (!group) continue;
    for (const fs::path& directory : ancestry(mount, *group)) {
      found.push_back(
          mount.v2 ? Source{directory / "cpu.max", std::nullopt}
                   : Source{directory / "cpu.cfs_quota_us", directory / "cpu.cfs_period_us"});
    }
  }
  groups_ = text_;
  sources_ = std::move(found);
}

// No limit reads "max" in v2, which does not parse, and -1 in v1.
std::optional<double> CpuQuota::read(const Source& source) {
  text_.clear();
  append(source.quota);
  if (source.period) append(*source.period);
  char* rest = nullptr;
  const long long quota = std::strtoll(text_.c_str(), &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace hearth::detail::os
