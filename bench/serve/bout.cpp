#include "serve/bout.hpp"

#include <fmt/format.h>
#include <netinet/tcp.h>

#include <climits>

#include "live/child.hpp"
#include "serve/servers.hpp"

namespace bench::serve {
namespace {

Comparison heading_of(const Bout& bout) {
  const Load& load = bout.load;
  Shape shape{.parameters = {}, .workers = static_cast<unsigned>(bout.layout.server.size())};
  shape.parameters.handlers = load.connections;
  shape.parameters.rate = load.rate;
  std::string title = fmt::format("serve {}", bout.traffic.name);
  if (bout.data && bout.data->state != 0) {
    shape.state = bout.data->state;
    title += " of " + format_size(shape.state) + bout.data->suffix();
  }
  title += fmt::format(", {}, {} reads", bout.layout.name, name_of(bout.reading));
  Comparison::Point point{"connections", static_cast<double>(load.connections),
                          fmt::format("connections {}", load.connections)};
  if (load.rate) {
    title += ", " + point.label;
    const std::string share = bout.percent ? fmt::format(" ({}%)", *bout.percent) : "";
    point = {"rate", *load.rate, fmt::format("rate {}/s{}", format_rate(*load.rate), share)};
  }
  return {title, bout.layout.describe(), shape, point};
}

// Throws Unsupported if the server cannot do that work.
std::vector<std::string> variables_for(const Contender& server, std::optional<DataPlan> plan) {
  if (!server.suits(Contender::Role::server)) throw Unsupported{"it runs only in `compare`"};
  if (server.name == "by-hand" && (!plan || plan->suits_threads()))
    throw Unsupported{"this traffic has nothing to place by hand"};
  std::vector<std::string> variables = server.variables;
  if (!plan) return variables;
  if (!server.is_hearth && (server.name != "threads" || !plan->suits_threads()))
    throw Unsupported{"it does not serve this traffic"};
  plan->by_hand = server.name == "by-hand";
  variables.push_back(plan_variable(*plan));
  return variables;
}

hearth::Stats stats_of(const Child& server) {
  transmit(server.socket(), '?');
  if (const auto stats = receive<hearth::Stats>(server.socket())) return *stats;
  throw Unsupported{"it ended"};
}

Figures run_server(Bout bout, const Interrupt& interrupt, const Turn& turn) {
  const Contender& server = turn.contender;
  bout.load.cpus = bout.layout.client;
  bout.load.seed += turn.round;
  // Connections inherit no-delay, so no server has to ask for it.
  Loopback listener;
  const int on = 1;
  ::setsockopt(listener.fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::listen(listener.fd.get(), INT_MAX);
  std::vector<std::string> variables = variables_for(server, bout.data);
  const Child child{{server.built(), server_command, server.is_hearth ? "hearth" : server.name,
                     std::string{name_of(bout.reading)}},
                    std::move(variables),
                    bout.layout.server,
                    std::move(listener.fd)};
  try {
    CpuMeter meter;
    double cpus = 0;
    hearth::Stats stats;
    // The second call leaves what has changed since the first.
    Figures figures = apply(bout.load, listener.address, interrupt, [&] {
      cpus = std::exchange(meter, {child.pid()}).cpus();
      if (!server.is_peer()) stats = stats_of(child) - stats;
    });
    figures.stats = stats;
    figures.set_cpus(cpus);
    return figures;
  } catch (const Unsupported&) {
    if (child.first_words().empty()) throw;
    throw child.complaint();
  }
}

}  // namespace

void Bout::check() const {
  constexpr std::size_t most_state = std::size_t{1} << 30U;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (load.connections + 100 > limit.rlim_cur) {
    throw std::invalid_argument{fmt::format("{} connections are too many: `ulimit -Hn` is {}",
                                            load.connections, limit.rlim_max)};
  }
  if (data &&
      data->bytes(load.connections, static_cast<unsigned>(layout.server.size())) > most_state) {
    throw std::invalid_argument{"--state times the connections or the shards may be at most " +
                                format_size(most_state)};
  }
}

Match Bout::among(const std::vector<Contender>& servers, const Interrupt& interrupt) const {
  Match match{heading_of(*this), servers, std::bind_front(run_server, *this, std::cref(interrupt))};
  if (percent && !load.rate) {
    Bout open = *this;
    open.load.rate = std::max(1.0, match.full_load(interrupt) * *percent / 100);
    return open.among(servers, interrupt);
  }
  if (match.result.shape.state != 0) match.probe = std::make_shared<hearth::Runtime>();
  return match;
}

}  // namespace bench::serve
