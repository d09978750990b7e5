// The finer rules. Each can be switched off, so that what it is worth can be measured.
#pragma once

#include <array>
#include <cstdint>
#include <hearth/policy.hpp>
#include <string_view>
#include <vector>

namespace hearth::detail::policy {

// docs/scheduler.md describes each under its name.
enum class Rule : std::uint8_t {
  long_sleeps,
  handoff_budget,
  events_first,
  draining,
  contention,
  traffic_spin,
  clock_skipping,
  batch_sends,
  spares,
};

inline constexpr auto rule_names = std::to_array<std::string_view>(
    {"long_sleeps", "handoff_budget", "events_first", "draining", "contention", "traffic_spin",
     "clock_skipping", "batch_sends", "spares"});

static_assert(rule_names.size() == static_cast<std::size_t>(Rule::spares) + 1);
static_assert(rule_names.size() <= 8 * sizeof(Policy::rules_off));

constexpr bool has(const Policy& policy, Rule rule) noexcept {
  return (policy.rules_off & (1U << static_cast<unsigned>(rule))) == 0;
}

// All the fields that Policy::parse() can set to `off`, these rules among them.
std::vector<std::string_view> switch_names();

}  // namespace hearth::detail::policy
