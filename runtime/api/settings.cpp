#include "api/settings.hpp"

#include <array>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "os/cpu_quota.hpp"
#include "sched/virtual_clock.hpp"
#include "text/text.hpp"

namespace hearth::detail {
namespace {

std::optional<std::string> from_environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): hearth never sets one
  const std::string_view trimmed = text::trim(value != nullptr ? value : "");
  if (trimmed.empty()) return std::nullopt;
  return std::string{trimmed};
}

// Runs `read` on a setting's text, and says which setting any complaint is about.
template <class Read>
auto read_setting(const std::string& name, const std::string& value, Read read) {
  try {
    return read(value);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument{"hearth: " + name + " is " + text::quote(value) + ": " +
                                error.what()};
  }
}

template <class T, class Read>
std::optional<T> or_variable(const std::optional<T>& option, const char* variable, Read read) {
  if (option) return option;
  const std::optional<std::string> value = from_environment(variable);
  if (!value) return std::nullopt;
  return read_setting(variable, *value, read);
}

unsigned read_workers(const std::string& value) {
  const unsigned long count = text::parse_count(value).value_or(0);
  if (count == 0 || count > max_workers) {
    throw std::invalid_argument{"choose a whole number from 1 to " + std::to_string(max_workers)};
  }
  return static_cast<unsigned>(count);
}

unsigned read_spare_threads(const std::string& value) {
  const std::optional<unsigned long> count = text::parse_count(value);
  if (!count || *count > max_spare_threads) {
    throw std::invalid_argument{"choose a whole number from 0 to " +
                                std::to_string(max_spare_threads)};
  }
  return static_cast<unsigned>(*count);
}

IoBackend read_io(const std::string& value) {
  constexpr auto names = std::to_array<std::string_view>({"uring", "epoll", "io_uring"});
  const std::optional<std::size_t> found = text::find_name(value, names);
  if (!found) throw std::invalid_argument{"choose uring or epoll"};
  return names[*found] == "epoll" ? IoBackend::epoll : IoBackend::uring;
}

bool read_switch(const std::string& value) {
  constexpr auto names =
      std::to_array<std::string_view>({"off", "on", "0", "1", "false", "true", "no", "yes"});
  const std::optional<std::size_t> found = text::find_name(value, names);
  if (!found) throw std::invalid_argument{"choose on or off"};
  return *found % 2 == 1;
}

std::uint64_t read_seed(const std::string& value) {
  const std::optional<unsigned long> seed = text::parse_count(value);
  if (!seed) throw std::invalid_argument{"choose a whole number from 0"};
  return *seed;
}

// The environment's settings are for other runtimes, but the program's own must agree.
void fit_to_virtual_time(const Options& options, Settings& settings, PlanRequest& request) {
  if (options.workers.value_or(1) != 1 || options.spare_threads.value_or(0) != 0) {
    throw std::invalid_argument{
        "hearth: Options::virtual_time needs one worker and no spare thread; leave "
        "Options::workers "
        "and Options::spare_threads unset"};
  }
  request.workers = 1;
  request.pin = false;  // or tests that run side by side would share one CPU
  settings.spare_threads = 0;
  settings.policy = VirtualClock::trim(settings.policy);
}

Machine read_topology(const std::string& value) {
  try {
    return Machine::load(value);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument{std::string{error.what()} +
                                "; choose an hwloc XML file, or a synthetic description such as "
                                "\"pack:2 l3:1 core:4 pu:2\""};
  }
}

Machine choose_machine(const Options& options) {
  if (options.topology) return read_setting("Options::topology", *options.topology, read_topology);
  const std::optional<std::string> value = from_environment("HEARTH_TOPOLOGY");
  return value ? read_setting("HEARTH_TOPOLOGY", *value, read_topology) : Machine::discover();
}

}  // namespace

Settings settings_from(const Options& options) {
  if (options.workers) {
    read_setting("Options::workers", std::to_string(*options.workers), read_workers);
  }
  if (options.spare_threads) {
    read_setting("Options::spare_threads", std::to_string(*options.spare_threads),
                 read_spare_threads);
  }
  if (options.blocking_threads == 0U)
    throw std::invalid_argument{"hearth: Options::blocking_threads is 0; choose 1 or more"};
  if (options.max_fibers == 0)
    throw std::invalid_argument{"hearth: Options::max_fibers is 0; choose 1 or more"};
  if (options.stall_limit && *options.stall_limit < std::chrono::milliseconds{1}) {
    throw std::invalid_argument{"hearth: Options::stall_limit is " +
                                std::to_string(options.stall_limit->count()) +
                                " ns; choose 1 ms or more"};
  }
  PlanRequest request{
      .workers = or_variable(options.workers, "HEARTH_WORKERS", read_workers),
      .quota = os::CpuQuota{}.read(),
      .pin = or_variable(options.pin, "HEARTH_PIN", read_switch).value_or(true),
  };
  Settings settings{
      .machine = choose_machine(options),
      .quota = request.quota,
      .plan = {},
      .policy = or_variable(options.policy, "HEARTH_POLICY", &Policy::parse).value_or(Policy{}),
      .io = or_variable(options.io, "HEARTH_IO", read_io),
      .io_setting = options.io ? "Options::io" : "HEARTH_IO",
      .stack_class = stack_class_for(options.stack_size, "Options::stack_size"),
      .spare_threads =
          or_variable(options.spare_threads, "HEARTH_SPARE_THREADS", read_spare_threads)
              .value_or(request.workers == 1U ? 0 : usual_spare_threads),
      .seed = {},
      .is_checked = or_variable(options.checked, "HEARTH_CHECKED", read_switch).value_or(false),
      .stall_limit = options.stall_limit,
  };
  if (options.virtual_time) {
    settings.seed = or_variable(options.virtual_time->seed, "HEARTH_SEED", read_seed).value_or(0);
    fit_to_virtual_time(options, settings, request);
  }
  settings.plan = plan_workers(settings.machine, request);
  if (settings.is_checked && !settings.stall_limit) settings.stall_limit = std::chrono::seconds{1};
  if (settings.is_checked && !request.workers && settings.plan.threads.size() == 1) {
    request.workers = 2;
    settings.plan = plan_workers(settings.machine, request);
    settings.plan.why_this_many = "so that checked fibers can move";
  }
  return settings;
}

}  // namespace hearth::detail
