#include "run/environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "os/error.hpp"
#include "run/engine.hpp"
#include "text/text.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): hearth-run has one thread
namespace hearth::detail {
namespace {

std::string value_of(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

void set_variable(const char* variable, const std::string& value) {
  if (::setenv(variable, value.c_str(), 1) != 0)
    os::fail(errno, std::string{"cannot set "} + variable);
}

void append_once(const char* variable, const std::string& entry) {
  const std::string list = value_of(variable);
  if ((':' + list + ':').find(':' + entry + ':') != std::string::npos) return;
  set_variable(variable, list.empty() ? entry : list + ':' + entry);
}

std::filesystem::path library_directory() {
  const std::filesystem::path bin = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::filesystem::path installed = (bin / HEARTH_INSTALLED_LIBRARIES).lexically_normal();
  for (const auto& directory : {installed, (bin / HEARTH_BUILT_LIBRARIES).lexically_normal()}) {
    if (exists(directory / preload_file) && exists(directory / engine_file)) return directory;
  }
  throw std::runtime_error{std::string{"cannot find "} + preload_file + " and " + engine_file +
                           " in " + text::quote(installed.native())};
}

}  // namespace

void remove_preload() {
  const std::string list = value_of("LD_PRELOAD");
  if (list.find(preload_file) == std::string::npos) return;
  std::string others;
  for (std::size_t start = 0; start < list.size();) {
    const std::size_t end = std::min(list.find_first_of(": ", start), list.size());
    const std::filesystem::path entry = list.substr(start, end - start);
    if (!entry.empty() && entry.filename() != preload_file)
      others += (others.empty() ? "" : ":") + entry.native();
    start = end + 1;
  }
  others.empty() ? static_cast<void>(::unsetenv("LD_PRELOAD")) : set_variable("LD_PRELOAD", others);
}

// LD_PRELOAD is split at spaces, but LD_LIBRARY_PATH is not. The directory holds nothing else that
// a program could find there.
void add_preload() {
  const std::string directory = library_directory();
  if (const std::size_t at = directory.find_first_of(":;$"); at != std::string::npos) {
    throw std::runtime_error{"the loader cannot be given a library in " + text::quote(directory) +
                             ", since that path has a '" + directory[at] +
                             "'; move hearth to another"};
  }
  remove_preload();
  const bool has_space = directory.find(' ') != std::string::npos;
  if (has_space) append_once("LD_LIBRARY_PATH", directory);
  append_once("LD_PRELOAD", has_space ? preload_file : directory + '/' + preload_file);
}

void ask_for_statistics() {
  set_variable("HEARTH_STATS", "on");
  set_variable(launched_variable, std::to_string(::getpid()));
}

}  // namespace hearth::detail
// NOLINTEND(concurrency-mt-unsafe)
