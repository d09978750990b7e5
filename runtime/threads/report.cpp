#include "threads/report.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "hooks/signals.hpp"
#include "threads/tally.hpp"

namespace hearth::detail::reports {

void prepare() noexcept {
  if (std::getenv("HEARTH_STATS") != nullptr) set_last_words(at_exit);
}

void say_why_not(std::string_view why) noexcept {
  static constinit std::atomic_flag has_said;
  if (has_said.test_and_set()) return;
  ::dprintf(STDERR_FILENO, "hearth: this program runs on kernel threads, since %.*s\n",
            static_cast<int>(why.size()), why.data());
}

void at_exit() noexcept {
  if (std::getenv("HEARTH_STATS") == nullptr) return;
  static Totals totals;
  tallies::read(totals);
  for (const Totals::OfName& row : totals.by_name) {
    if (row.threads == 0) continue;
    ::dprintf(2, "%-16s %u threads, %u fibers, waits on workers %lu, at home %lu, returns %lu\n",
              row.name.data(), row.threads, row.fibers, row.waits_on_workers, row.waits_at_home,
              row.returns);
  }
  for (std::size_t i = 0; i < causes; ++i) ::dprintf(2, "cause %zu: %lu\n", i, totals.by_cause[i]);
  for (std::size_t i = 0; i < totals.by_call.size(); ++i) {
    if (totals.by_call[i] != 0) ::dprintf(2, "call %zu: %lu\n", i, totals.by_call[i]);
  }
}

}  // namespace hearth::detail::reports
