#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "api/settings.hpp"
#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/json.hpp"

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
  std::set<unsigned> cpus;
  for (const HardwareThread& thread : threads) cpus.insert(thread.cpu);
  std::vector<std::string> ranges;
  for (auto at = cpus.begin(); at != cpus.end();) {
    const unsigned first = *at;
    unsigned last = first;
    for (++at; at != cpus.end() && *at == last + 1; ++at) ++last;
    ranges.push_back(first == last ? fmt::format("{}", first) : fmt::format("{}-{}", first, last));
  }
  return fmt::format("{}", fmt::join(ranges, ","));
}

class TreePrinter {
 public:
  explicit TreePrinter(const Settings& settings)
      : threads_{settings.machine.threads()}, kinds_{settings.machine.totals().cpu_kinds} {
    if (!settings.plan.follows_machine) return;
    for (const HardwareThread& thread : settings.plan.threads) {
      workers_.emplace(thread.cpu, workers_.size());
    }
  }

  void print() const {
    for (const Threads node : split(threads_, &HardwareThread::node)) {
      fmt::print("  node, CPUs {}\n", cpu_list(node));
      for (const Threads llc : split(node, &HardwareThread::llc)) print_llc(llc);
    }
  }

 private:
  void print_llc(Threads llc) const {
    const std::size_t bytes = llc.front().llc_bytes;
    fmt::print("    {}, CPUs {}\n",
               bytes != 0 ? "LLC of " + format_size(bytes) : "no cache reported", cpu_list(llc));
    for (const Threads cluster : split(llc, &HardwareThread::cluster)) {
      const std::vector<Threads> cores = split(cluster, &HardwareThread::core);
      const bool is_level = cores.size() > 1 && cluster.size() < llc.size();
      if (is_level) {
        fmt::print("      {}, CPUs {}\n", cluster.front().shares_l2 ? "shared L2" : "cluster",
                   cpu_list(cluster));
      }
      for (const Threads core : cores)
        fmt::print("{:{}}{}\n", "", is_level ? 8 : 6, describe(core));
    }
  }

  [[nodiscard]] std::string describe(Threads core) const {
    std::vector<std::string> parts;
    for (const HardwareThread& thread : core) {
      const auto worker = workers_.find(thread.cpu);
      parts.push_back(worker == workers_.end()
                          ? fmt::format("CPU {}", thread.cpu)
                          : fmt::format("CPU {} = worker {}", thread.cpu, worker->second));
    }
    const HardwareThread& first = core.front();
    return fmt::format("core{}{}: {}",
                       kinds_ > 1 ? fmt::format(" of speed rank {}", first.speed) : "",
                       first.l2_bytes != 0 ? ", cache " + format_size(first.l2_bytes) : "",
                       fmt::join(parts, ", "));
  }

  Threads threads_;
  unsigned kinds_;
  std::map<unsigned, std::size_t> workers_;
};

void print_as_json(const Settings& settings) {
  const hearth::detail::MachineTotals& totals = settings.machine.totals();
  Json document = json_document(!settings.machine.is_real());
  document.update({{"threads", totals.threads},
                   {"cores", totals.cores},
                   {"llcs", totals.llcs},
                   {"numa_nodes", totals.numa_nodes},
                   {"packages", totals.packages},
                   {"cpu_kinds", totals.cpu_kinds},
                   {"workers", settings.plan.threads.size()},
                   {"pinned", settings.plan.pinned},
                   {"why", settings.plan.why_this_many}});
  fmt::print("{}", to_text(document));
}

void print_as_text(const Settings& settings) {
  const hearth::detail::MachineTotals& totals = settings.machine.totals();
  const hearth::detail::Plan& plan = settings.plan;
  fmt::print(
      "hardware threads: {}\ncores: {}\nLLCs: {}\nNUMA nodes: {}\npackages: {}\nCPU kinds: {}\n\n",
      totals.threads, totals.cores, totals.llcs, totals.numa_nodes, totals.packages,
      totals.cpu_kinds);
  TreePrinter{settings}.print();
  fmt::print("\nworkers: {} ({})\n", plan.threads.size(), plan.why_this_many);
  if (plan.pinned) {
    fmt::print("pinned to CPUs {}\n", cpu_list(plan.threads));
  } else {
    fmt::print("unpinned: {}\n", plan.why_unpinned);
  }
}

}  // namespace

void add_topology_command(CLI::App& app) {
  const auto options = std::make_shared<hearth::Options>();
  CLI::App& command =
      *app.add_subcommand("topology", "Show a machine, and the workers chosen on it");
  add_machine_flags(command, *options);
  const CLI::Option* json = command.add_flag("--json")->description("Write the totals as JSON");
  command.callback([options, json] {
    const Settings settings = hearth::detail::settings_from(*options);
    json->count() != 0 ? print_as_json(settings) : print_as_text(settings);
  });
}

}  // namespace bench
