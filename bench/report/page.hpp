// Result files as one page that needs no other file, no script and no network.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/plots.hpp"

namespace bench {

struct ResultFile {
  std::string name;
  Results results;
};

struct Page {
  std::string html;
  std::vector<Plot> plots;  // each is in the HTML too
};

Page make_page(std::span<const ResultFile> files);

}  // namespace bench
