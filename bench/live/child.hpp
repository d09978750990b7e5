// A process that hearth-bench has started, which ends with this object.
#pragma once

#include <sys/types.h>

#include <initializer_list>
#include <string>
#include <vector>

#include "serve/cpus.hpp"

namespace bench {

class Child {
 public:
  // `descriptors` become its 0, 1, 2 and so on, and `variables` go before this process's own.
  // Throws Unsupported if it cannot start.
  Child(std::vector<std::string> words, std::initializer_list<int> descriptors,
        std::vector<std::string> variables = {}, const serve::Cpus& cpus = serve::own_cpus());
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const noexcept { return pid_; }

  // Returns its status, as waitpid() gives it.
  int wait() noexcept;

 private:
  pid_t pid_ = 0;
};

}  // namespace bench
