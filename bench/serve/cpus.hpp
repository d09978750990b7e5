// Sets of CPUs, by the kernel's numbers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bench::serve {

using Cpus = std::vector<unsigned>;

// Those of the calling thread.
Cpus own_cpus();

// Confines the calling thread, and the threads and processes that it starts.
void use_only(std::span<const unsigned> cpus) noexcept;

// Where a server and its client run: on half of the CPUs each, or both on all.
struct Layout {
  // "split" or "shared". Throws std::invalid_argument, also if there are too few CPUs.
  static Layout named(std::string_view name);

  [[nodiscard]] std::string describe() const;

  std::string_view name = "shared";
  Cpus server = own_cpus();
  Cpus client = server;
};

}  // namespace bench::serve
