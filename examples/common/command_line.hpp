// Flags for the example programs, on getopt_long.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace example {

class CommandLine {
 public:
  explicit CommandLine(std::string about) : about_{std::move(about)} {}

  // Each takes a value. A variable's present value is shown as the default.
  void add(const std::string& name, const std::string& help, bool& into);  // on or off
  void add(const std::string& name, const std::string& help, std::string& into);
  void add(const std::string& name, const std::string& help, std::vector<std::string>& into);
  void add(const std::string& name, const std::string& help, std::chrono::milliseconds& into);
  void add(const std::string& name, const std::string& help, std::size_t& into, std::size_t least,
           std::size_t most);

  // Returns false if it has answered --help. Throws std::invalid_argument, naming the flag.
  bool parse(int argc, char** argv) const;

 private:
  struct Flag {
    std::string name;
    std::string help;
    std::function<void(const std::string&)> store;
  };

  void print_help(const char* program) const;

  std::string about_;
  std::vector<Flag> flags_;
};

}  // namespace example
