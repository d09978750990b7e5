#include "observe/prometheus.hpp"

#include <locale>
#include <sstream>
#include <vector>

#include "observe/counters.hpp"

namespace hearth::detail {
namespace {

struct Family {
  std::string_view source;  // a group of counts, or one count's name
  std::string_view name;
  std::string_view label;  // that tells a group's counts apart
  std::string_view help;
};

constexpr auto families = std::to_array<Family>({
    {"spawned", "fibers_spawned_total", "", "Fibers created."},
    {"finished", "fibers_finished_total", "", "Fibers ended."},
    {"decisions", "wakeups_total", "reason", "Wakeups, by the rule that placed them."},
    {"moves", "moves_total", "distance", "Wakeups after which a fiber ran on another worker."},
    {"reservations", "reservations_total", "event", "Reservations made, and how they ended."},
    {"steals", "steals_total", "kind", "What a worker took from another."},
    {"gave_way", "gave_way_total", "", "Times that a fiber gave way after its minimum run."},
    {"spins", "spins_total", "", "Idle spells that ended while the worker was spinning."},
    {"parks", "parks_total", "", "Times that a worker slept in the kernel."},
    {"packed", "packed_total", "", "Wakeups that moved to gather a light load on fewer workers."},
    {"followed", "followed_total", "", "Moves to the CPU on which a connection's packets arrive."},
    {"shared_cpu", "shared_cpu_total", "", "Times that a worker found its CPU shared."},
    {"inherited", "inherited_total", "", "Fibers that started with their kind's move cost."},
    {"went_home", "went_home_total", "", "Visits and new fibers that went to a home's worker."},
    {"homes_moved", "homes_moved_total", "", "Times that a home changed its worker."},
    {"went_first", "went_first_total", "", "Times that a fiber was chosen because it was warm."},
});

void introduce(std::ostream& out, std::string_view name, std::string_view type,
               std::string_view help) {
  out << "# HELP hearth_" << name << ' ' << help << "\n# TYPE hearth_" << name << ' ' << type
      << '\n';
}

void write_counts(std::ostream& out, const Family& family, const std::string& worker,
                  const Stats& stats) {
  for (const auto& [group, name, value] : counts_in(stats)) {
    if ((group.empty() ? name : group) != family.source) continue;
    out << "hearth_" << family.name << "{worker=\"" << worker << '"';
    if (!group.empty()) out << ',' << family.label << "=\"" << name << '"';
    out << "} " << *value << '\n';
  }
}

void write_delays(std::ostream& out, std::span<const Stats> workers) {
  constexpr std::size_t buckets = std::tuple_size_v<decltype(Stats::Delays::counts)>;
  const auto in_seconds = [](Duration time) { return std::chrono::duration<double>{time}.count(); };
  introduce(out, "wakeup_delay_seconds", "histogram", "From becoming runnable to running.");
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < buckets; ++i) {
    for (const Stats& stats : workers) count += stats.wakeup_delays.counts[i];
    out << "hearth_wakeup_delay_seconds_bucket{le=\"";
    (i + 1 < buckets ? out << in_seconds(Stats::Delays::bound(i)) : out << "+Inf")
        << "\"} " << count << '\n';
  }
  double total = 0;
  for (const Stats& stats : workers) total += stats.wakeup_delays.total.count();
  out << "hearth_wakeup_delay_seconds_sum " << total << "\nhearth_wakeup_delay_seconds_count "
      << count << '\n';
}

}  // namespace

std::string to_prometheus(std::span<const Stats> workers, const Stats& outside,
                          const std::optional<Stats>& spares, unsigned active_workers) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);  // or running out of memory would only cut the text short
  out.imbue(std::locale::classic());
  out.precision(12);
  introduce(out, "workers", "gauge", "Worker threads.");
  out << "hearth_workers " << workers.size() << '\n';
  introduce(out, "active_workers", "gauge",
            "Workers that the CPU quota and the affinity mask allow.");
  out << "hearth_active_workers " << active_workers << '\n';
  for (const Family& family : families) {
    introduce(out, family.name, "counter", family.help);
    for (std::size_t w = 0; w < workers.size(); ++w)
      write_counts(out, family, std::to_string(w), workers[w]);
    if (spares) write_counts(out, family, "spare", *spares);
    if (family.source == "spawned" || family.source == "decisions")
      write_counts(out, family, "none", outside);
  }
  std::vector<Stats> running{workers.begin(), workers.end()};
  if (spares) {
    introduce(out, "spares_called_total", "counter",
              "Times that a spare thread stood in for a stuck worker.");
    out << "hearth_spares_called_total " << spares->spares_called << '\n';
    running.push_back(*spares);
  }
  write_delays(out, running);
  return out.str();
}

}  // namespace hearth::detail
