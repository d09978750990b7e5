// Naming the function at an address, through libdw.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

struct Dwfl;

namespace hearth::detail {

// Unlike dladdr(), it knows functions that are not exported, which are most.
class Symbols {
 public:
  Symbols();

  // "function (file+0xoffset)", of which addr2line takes the last two.
  const std::string& describe(const void* return_address);

 private:
  struct Function {
    std::uintptr_t size;
    const char* name;  // the session's
  };

  // By address, since libdw's own look-up reads the whole table each time.
  using Functions = std::map<std::uintptr_t, Function>;

  Functions functions_in(const char* file, std::uintptr_t base);
  std::string look_up(const void* return_address);

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::map<std::string, Functions> files_;
  std::map<const void*, std::string> known_;
};

}  // namespace hearth::detail
