// Reads and checks the text that describes an injected topology, before hwloc sees it.
#pragma once

#include <string>

namespace hearth::detail {

struct TopologySource {
  bool is_xml;
  std::string text;  // the file's contents, or the synthetic description
};

// Throws std::invalid_argument with the cause.
TopologySource read_topology_source(const std::string& source);

// The likeliest reason that hwloc, which gives none, refused this source.
std::string why_refused(const TopologySource& source);

}  // namespace hearth::detail
