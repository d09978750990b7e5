#include "try/processes.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "live/stage.hpp"
#include "text/text.hpp"

namespace bench {
namespace {

using Columns = std::vector<std::string>;

Columns columns_of(const std::string& line) {
  std::istringstream words{line};
  return {std::istream_iterator<std::string>{words}, {}};
}

// A directory of /proc may vanish at any moment, and then has no more entries.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> entries;
  std::error_code gone;
  for (std::filesystem::directory_iterator each{directory, gone}, end; !gone && each != end;
       each.increment(gone)) {
    entries.push_back(each->path());
  }
  return entries;
}

std::string text_in(pid_t process, std::string_view file) {
  std::string text;
  std::getline(std::ifstream{fmt::format("/proc/{}/{}", process, file)}, text, '\0');
  return text;
}

struct ProcessStatus {
  pid_t parent = 0;
  Duration children_cpu{};
};

// The columns are counted from the end of the name, which may hold any character.
ProcessStatus status_of(pid_t process) {
  enum Column : std::uint8_t { parent = 1, children_user = 13, children_system = 14 };
  const std::string text = text_in(process, "stat");
  const Columns columns = columns_of(text.substr(text.rfind(')') + 1));
  if (columns.size() <= children_system) return {};
  const long ticks = std::stol(columns[children_user]) + std::stol(columns[children_system]);
  return {std::stoi(columns[parent]),
          ticks * Duration{std::chrono::seconds{1}} / ::sysconf(_SC_CLK_TCK)};
}

// Where a table in /proc/net shows that a socket listens, and its inode.
struct SocketTable {
  const char* name;
  std::size_t state_column;
  std::string_view listening;
  std::size_t inode_column;
};

constexpr auto socket_tables = std::to_array<SocketTable>({{"tcp", 3, "0A", 9},
                                                           {"tcp6", 3, "0A", 9},
                                                           {"udp", 3, "07", 9},
                                                           {"udp6", 3, "07", 9},
                                                           {"unix", 3, "00010000", 6}});

// As a descriptor's link in /proc names them.
std::set<std::string> listening_sockets(std::string_view end_of_address) {
  std::set<std::string> sockets;
  for (const SocketTable& table : socket_tables) {
    std::ifstream lines{fmt::format("/proc/net/{}", table.name)};
    for (std::string line; std::getline(lines, line);) {
      const Columns columns = columns_of(line);
      if (columns.size() > table.inode_column && columns[table.state_column] == table.listening &&
          columns[1].ends_with(end_of_address)) {
        sockets.insert(fmt::format("socket:[{}]", columns[table.inode_column]));
      }
    }
  }
  return sockets;
}

}  // namespace

std::vector<pid_t> processes_under(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const std::filesystem::path& entry : entries_of("/proc")) {
    if (const auto number = hearth::detail::text::parse_count(entry.filename().native()))
      children.emplace(status_of(static_cast<pid_t>(*number)).parent, *number);
  }
  std::vector<pid_t> found{root};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

Duration cpu_time_under(pid_t root) {
  Duration total = status_of(root).children_cpu;
  for (const pid_t process : processes_under(root))
    total += cpu_time_of(process) + status_of(process).children_cpu;
  return total;
}

bool any_loads(pid_t root, std::string_view library) {
  return std::ranges::any_of(processes_under(root), [library](pid_t process) {
    const std::string maps = text_in(process, "maps");
    return text_in(process, "comm") != "bash\n" &&
           (maps.empty() || maps.find(library) != std::string::npos);
  });
}

bool listens(pid_t root, std::optional<std::uint16_t> port) {
  const std::set<std::string> sockets =
      listening_sockets(port ? fmt::format(":{:04X}", *port) : "");
  if (port) return !sockets.empty();
  const auto is_listener = [&](const std::filesystem::path& descriptor) {
    std::error_code gone;
    return sockets.contains(read_symlink(descriptor, gone));
  };
  return std::ranges::any_of(processes_under(root), [&](pid_t process) {
    return std::ranges::any_of(entries_of(fmt::format("/proc/{}/fd", process)), is_listener);
  });
}

}  // namespace bench
