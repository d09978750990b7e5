// Counters in Prometheus's text format.
#pragma once

#include <hearth/stats.hpp>
#include <optional>
#include <span>
#include <string>

namespace hearth::detail {

// `outside` is what threads other than the workers did.
std::string to_prometheus(std::span<const Stats> workers, const Stats& outside,
                          const std::optional<Stats>& spares, unsigned active_workers);

}  // namespace hearth::detail
