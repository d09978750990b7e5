#include "topology/source.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <hearth/options.hpp>
#include <sstream>
#include <stdexcept>
#include <string_view>

#include "os/error.hpp"

namespace hearth::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_xml_mib = 64;
constexpr auto npos = std::string::npos;

[[noreturn]] void refuse(const std::string& why) { throw std::invalid_argument{why}; }

std::string read_file(const fs::path& path) {
  if (fs::is_directory(path)) refuse("it is a directory");
  std::ifstream file{path, std::ios::binary};
  if (!file) refuse("cannot open it: " + std::generic_category().message(os::last_error()));
  std::string text;
  std::string block(std::size_t{1} << 16U, '\0');
  while (file.read(block.data(), std::ssize(block)) || file.gcount() > 0) {
    text.append(block, 0, static_cast<std::size_t>(file.gcount()));
    if (text.size() > max_xml_mib << 20U) {
      refuse("the file is larger than " + std::to_string(max_xml_mib) + " MiB");
    }
  }
  return text;
}

// PowerShell's `>` writes UTF-16. Everything that hearth reads from the file is ASCII.
std::string narrow_utf16(std::string_view text, bool little_endian) {
  std::string narrow;
  for (std::size_t i = 0; i + 1 < text.size(); i += 2) {
    const auto low = static_cast<unsigned char>(text[little_endian ? i : i + 1]);
    const bool ascii = text[little_endian ? i + 1 : i] == 0 && low < 0x80;
    narrow += ascii ? static_cast<char>(low) : '?';
  }
  return narrow;
}

// hwloc's built-in parser takes only what hwloc writes: no byte-order mark, no carriage returns, no
// comments, and nothing but its own two header lines before the root element.
std::string normalise_xml(std::string text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text = narrow_utf16(std::string_view{text}.substr(2), text[0] == '\xFF');
  }
  std::ranges::replace(text, '\r', '\n');
  std::string plain;
  std::size_t done = 0;
  for (std::size_t open = 0; (open = text.find("<!--", done)) != npos;) {
    const std::size_t close = text.find("-->", open);
    if (close == npos) break;
    plain.append(text, done, open - done);
    done = close + 3;
  }
  plain.append(text, done);
  const std::size_t root = plain.find("<topology");
  if (root == npos) {
    refuse(text.empty() ? "the file is empty"
                        : "the file has no <topology> element; write one with `lstopo FILE.xml`");
  }
  if (plain.find("</topology>", root) == npos) refuse("the file ends before </topology>");
  return plain.substr(root);
}

// Version 3.0 keeps version 2's tree of objects and its kinds of CPU, which are all that hearth
// reads. What lies between those two is cut, since hwloc 2 stops at an element that it does not
// know.
std::string as_readable_version(std::string xml) {
  constexpr std::string_view newer = R"(<topology version="3.0")";
  constexpr std::string_view last_tag = "</object>";
  const std::size_t tree = xml.rfind(last_tag);
  if (HWLOC_VERSION_MAJOR != 2 || !xml.starts_with(newer) || tree == npos) return xml;
  xml[newer.find('3')] = '2';
  const std::size_t rest = tree + last_tag.size();
  return xml.erase(rest,
                   std::min(xml.find("<cpukind", rest), xml.find("</topology>", rest)) - rest);
}

// hwloc would take minutes and gigabytes to build a description with a few digits too many.
void check_synthetic_size(const std::string& description) {
  std::string levels;
  int depth = 0;
  for (const char c : description) {
    if (c == '(' || c == '[') ++depth;
    levels += depth == 0 ? c : ' ';
    if (c == ')' || c == ']') --depth;
  }
  double threads = 1;
  std::istringstream words{levels};
  for (std::string word; words >> word;) {
    const std::size_t colon = word.find(':');
    threads *= std::max(1.0, std::strtod(&word[colon == npos ? 0 : colon + 1], nullptr));
  }
  if (threads > max_workers) {
    refuse("it has more hardware threads than the limit of " + std::to_string(max_workers));
  }
}

bool looks_like_a_path(const std::string& source) {
  const bool has_counts =
      source.find(':') != npos || std::isdigit(static_cast<unsigned char>(source[0])) != 0;
  return source.find('/') != npos || source.ends_with(".xml") || !has_counts;
}

}  // namespace

TopologySource read_topology_source(const std::string& source) {
  if (source.empty()) refuse("it is empty");
  std::error_code ignored;
  if (fs::exists(source, ignored) || looks_like_a_path(source)) {
    return {true, as_readable_version(normalise_xml(read_file(source)))};
  }
  check_synthetic_size(source);
  return {false, source};
}

std::string why_refused(const TopologySource& source) {
  if (!source.is_xml) return "it is neither a file nor a description that hwloc accepts";
  constexpr std::string_view versioned = "<topology version=\"";
  if (source.text.starts_with(versioned)) {
    const long major = std::strtol(&source.text[versioned.size()], nullptr, 10);
    if (major > HWLOC_VERSION_MAJOR) {
      return "it is hwloc XML of version " + std::to_string(major) +
             ", which hwloc " HWLOC_VERSION
             " cannot read; convert it with the hwloc that wrote it: `lstopo -i OLD.xml "
             "--export-xml-flags v2 NEW.xml`";
    }
  }
  return "hwloc " HWLOC_VERSION " finds the XML malformed (HWLOC_XML_VERBOSE=1 shows where)";
}

}  // namespace hearth::detail
