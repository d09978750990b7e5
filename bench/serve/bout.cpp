#include "serve/bout.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include "common/statistics.hpp"
#include "live/calibration.hpp"
#include "live/stage.hpp"

namespace bench::serve {

Bout::Bout(std::string_view layout, Reading reading, Load load,
           std::optional<unsigned long> percent)
    : layout_{Layout::named(layout)}, reading_{reading}, load_{std::move(load)}, percent_{percent} {
  load_.cpus = layout_.client;
  check_fits();
}

void Bout::check_fits() const {
  constexpr std::size_t most_in_flight = std::size_t{1} << 30U;
  const unsigned sockets = load_.connections * (load_.traffic.bursts ? 2 : 1);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (sockets > most_connections || sockets + 100 > limit.rlim_cur) {
    throw std::invalid_argument{
        fmt::format("{} connections are too many: the most is {}, and `ulimit -Hn` is {}", sockets,
                    most_connections, limit.rlim_max)};
  }
  if (load_.connections * load_.traffic.bodies.most > most_in_flight) {
    throw std::invalid_argument{fmt::format("`{}` takes at most {} connections", load_.traffic.name,
                                            most_in_flight / load_.traffic.bodies.most)};
  }
  if (load_.data &&
      load_.data->state * std::max<std::size_t>(load_.connections, DataPlan::shards_per_worker *
                                                                       layout_.server.size()) >
          most_in_flight) {
    throw std::invalid_argument{"--state times the connections or the shards may be at most " +
                                format_size(most_in_flight)};
  }
  if (load_.traffic.bursts && (load_.rate || percent_)) {
    throw std::invalid_argument{"`burst` is a closed loop, and takes no --rate"};
  }
}

Comparison Bout::heading() const {
  Comparison comparison;
  comparison.workload =
      fmt::format("serve {}, {}, {} reads",
                  std::string{load_.traffic.name} +
                      (load_.data && load_.data->state != 0
                           ? " of " + format_size(load_.data->state) + load_.data->use.suffix()
                           : ""),
                  layout_.name, reading_names[static_cast<unsigned>(reading_)]);
  const std::string count = fmt::format("connections {}", load_.connections);
  comparison.point = {"connections", static_cast<double>(load_.connections), count};
  if (load_.rate) {
    comparison.workload += ", " + count;
    const std::string share = percent_ ? fmt::format(" ({}%)", *percent_) : "";
    comparison.point = {"rate", *load_.rate,
                        fmt::format("rate {}/s{}", format_rate(*load_.rate), share)};
  }
  comparison.runtime = layout_.describe();
  comparison.shape.workers = static_cast<unsigned>(layout_.server.size());
  if (load_.data) comparison.shape.state = load_.data->state;
  comparison.shape.parameters.handlers = load_.connections;
  comparison.shape.parameters.rate = load_.rate;
  return comparison;
}

double Bout::full_load_of(const Server& server, const Interrupt& interrupt) const {
  std::vector<double> rates(5);
  for (double& rate : rates) {
    rate = server.run(reading_, layout_.server, load_, interrupt).throughput;
  }
  return median(rates);
}

void Bout::hold(std::span<const Server> servers, const Interrupt& interrupt, const GoOn& go_on,
                Comparison& result) {
  if (percent_) {
    const double full = full_load_of(servers.front(), interrupt);
    load_.rate = std::max(1.0, full * static_cast<double>(*percent_) / 100);
  }
  result = heading();
  std::vector<Contender> all;
  all.reserve(servers.size());
  for (const Server& server : servers) {
    const auto run = [&](unsigned round, Series& /*own*/) {
      load_.seed = 1 + round;
      try {
        return server.run(reading_, layout_.server, load_, interrupt);
      } catch (const Unsupported& reason) {
        if (server.is_peer) throw;
        throw std::runtime_error{
            fmt::format("hearth's server ({}): {}", server.label, reason.what())};
      }
    };
    all.push_back(
        {{server.label, server.is_peer, {}, server.peer ? server.peer->version(interrupt) : ""},
         run});
  }
  if (result.shape.state == 0) return hold_rounds(std::move(all), go_on, result);
  hearth::Runtime probe;
  hold_rounds(std::move(all), with_walks(go_on, probe, result), result);
}

}  // namespace bench::serve
