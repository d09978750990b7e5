// hearth-bench topology: a machine as hearth sees it.
#include <hwloc.h>

#include <algorithm>
#include <span>

#include "api/settings.hpp"
#include "cli/commands.hpp"
#include "cli/result_files.hpp"

namespace bench {
namespace {

using hearth::detail::HardwareThread;
using hearth::detail::Settings;
using Threads = std::span<const HardwareThread>;

std::vector<Threads> split(Threads threads, unsigned HardwareThread::* key) {
  std::vector<Threads> groups;
  for (auto begin = threads.begin(); begin != threads.end();) {
    const auto end = std::find_if(begin, threads.end(),
                                  [&](const HardwareThread& t) { return t.*key != *begin.*key; });
    groups.emplace_back(std::exchange(begin, end), end);
  }
  return groups;
}

// "0-3,8".
std::string cpu_list(Threads threads) {
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> cpus{::hwloc_bitmap_alloc(),
                                                                       ::hwloc_bitmap_free};
  for (const HardwareThread& thread : threads) ::hwloc_bitmap_set(cpus.get(), thread.cpu);
  std::string text(static_cast<std::size_t>(::hwloc_bitmap_list_snprintf(nullptr, 0, cpus.get())),
                   ' ');
  ::hwloc_bitmap_list_snprintf(text.data(), text.size() + 1, cpus.get());
  return text;
}

std::string describe_core(Threads core, const Settings& settings) {
  const Threads workers = settings.plan.follows_machine ? settings.plan.threads : Threads{};
  std::vector<std::string> parts;
  for (const HardwareThread& thread : core) {
    parts.push_back(fmt::format("CPU {}", thread.cpu));
    const auto worker = std::ranges::find(workers, thread.cpu, &HardwareThread::cpu);
    if (worker != workers.end())
      parts.back() += fmt::format(" = worker {}", worker - workers.begin());
  }
  const HardwareThread& first = core.front();
  const bool is_hybrid = settings.machine.totals().cpu_kinds > 1;
  return fmt::format("core{}{}: {}", is_hybrid ? fmt::format(" of speed rank {}", first.speed) : "",
                     first.l2_bytes != 0 ? ", cache " + format_size(first.l2_bytes) : "",
                     fmt::join(parts, ", "));
}

void print_llc(Threads llc, const Settings& settings) {
  const std::size_t bytes = llc.front().llc_bytes;
  fmt::print("    {}, CPUs {}\n", bytes != 0 ? "LLC of " + format_size(bytes) : "no cache reported",
             cpu_list(llc));
  for (const Threads cluster : split(llc, &HardwareThread::cluster)) {
    const std::vector<Threads> cores = split(cluster, &HardwareThread::core);
    const bool is_level = cores.size() > 1 && cluster.size() < llc.size();
    if (is_level) {
      fmt::print("      {}, CPUs {}\n", cluster.front().shares_l2 ? "shared L2" : "cluster",
                 cpu_list(cluster));
    }
    for (const Threads core : cores)
      fmt::print("{:{}}{}\n", "", is_level ? 8 : 6, describe_core(core, settings));
  }
}

struct TopologyCommand {
  explicit TopologyCommand(CLI::App& command) {
    add_machine_flags(command, options);
    command.add_flag("--json", json, "Write the totals as JSON");
  }

  void execute() const {
    const Settings settings = hearth::detail::settings_from(options);
    const hearth::detail::MachineTotals& totals = settings.machine.totals();
    const hearth::detail::Plan& plan = settings.plan;
    Json document = json_document(!settings.machine.is_real());
    for (const auto& [key, label, count] :
         {std::tuple{"threads", "hardware threads", totals.threads},
          {"cores", "cores", totals.cores},
          {"llcs", "LLCs", totals.llcs},
          {"numa_nodes", "NUMA nodes", totals.numa_nodes},
          {"packages", "packages", totals.packages},
          {"cpu_kinds", "CPU kinds", totals.cpu_kinds}}) {
      document[key] = count;
      if (!json) fmt::print("{}: {}\n", label, count);
    }
    document.update(
        {{"workers", plan.threads.size()}, {"pinned", plan.pinned}, {"why", plan.why_this_many}});
    if (json) return fmt::print("{}", to_text(document));

    fmt::print("\n");
    for (const Threads node : split(settings.machine.threads(), &HardwareThread::node)) {
      fmt::print("  node, CPUs {}\n", cpu_list(node));
      for (const Threads llc : split(node, &HardwareThread::llc)) print_llc(llc, settings);
    }
    fmt::print("\nworkers: {} ({})\n{}\n", plan.threads.size(), plan.why_this_many,
               plan.pinned ? "pinned to CPUs " + cpu_list(plan.threads)
                           : fmt::format("unpinned: {}", plan.why_unpinned));
  }

  hearth::Options options;
  bool json = false;
};

}  // namespace

void add_topology_command(CLI::App& app) {
  add_command<TopologyCommand>(app, "topology", "Show a machine, and the workers chosen on it");
}

}  // namespace bench
