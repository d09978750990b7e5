// Naming the function at an address, through libdw.
#pragma once

#include <map>
#include <memory>
#include <string>

struct Dwfl;
struct Dwfl_Module;

namespace hearth::detail {

// Unlike dladdr(), it knows functions that are not exported, which are most.
class Symbols {
 public:
  Symbols();

  // "function (file+0xoffset)", of which addr2line takes the last two.
  const std::string& describe(const void* return_address);

 private:
  std::string look_up(const void* return_address);

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::map<std::string, Dwfl_Module*> files_;  // null for one that cannot be read
  std::map<const void*, std::string> known_;
};

}  // namespace hearth::detail
