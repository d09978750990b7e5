// An environment variable that is set for a while.
#pragma once

#include <cstdlib>

namespace hearth::test {

// NOLINTBEGIN(concurrency-mt-unsafe): no runtime exists while these run
class Variable {
 public:
  Variable(const char* name, const char* value) : name_{name} { ::setenv(name, value, 1); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { ::unsetenv(name_); }

 private:
  const char* name_;
};
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace hearth::test
