// Naming the function at an address, from the symbol tables of the files that are loaded.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace hearth::detail {

// Unlike dladdr(), it knows functions that are not exported, which are most.
class Symbols {
 public:
  // "function (file+0xoffset)", of which addr2line takes the last two.
  const std::string& describe(const void* return_address);

 private:
  struct Function {
    std::uintptr_t size;
    std::size_t name;  // where it starts in `names`
  };

  struct Table {
    std::map<std::uintptr_t, Function> functions;
    std::string names;
  };

  static Table read_table(const std::string& file);
  std::string look_up(const void* return_address);

  std::map<std::string, Table> tables_;
  std::map<const void*, std::string> known_;
};

}  // namespace hearth::detail
