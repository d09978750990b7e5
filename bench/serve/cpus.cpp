#include "serve/cpus.hpp"

#include <fmt/format.h>
#include <sched.h>

#include "common/names.hpp"

namespace bench::serve {

Cpus own_cpus() {
  cpu_set_t mask{};
  ::sched_getaffinity(0, sizeof mask, &mask);
  Cpus cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

void use_only(std::span<const unsigned> cpus) noexcept {
  cpu_set_t mask{};
  for (const unsigned cpu : cpus) CPU_SET(cpu, &mask);
  ::sched_setaffinity(0, sizeof mask, &mask);
}

Layout Layout::named(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>({"split", "shared"});
  Layout layout{names[position_in(names, "layout", name)]};
  if (layout.name == "shared") return layout;
  layout.server.resize((layout.server.size() + 1) / 2);
  layout.client.erase(layout.client.begin(), layout.client.begin() + std::ssize(layout.server));
  if (layout.client.empty())
    throw std::invalid_argument{"--cpus split needs two CPUs; choose --cpus shared"};
  return layout;
}

std::string Layout::describe() const {
  return fmt::format("the server on CPUs {}, its client on {}", fmt::join(server, ","),
                     fmt::join(client, ","));
}

}  // namespace bench::serve
