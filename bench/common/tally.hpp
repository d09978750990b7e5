// Counting a workload's requests within the measured window.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

#include "common/figures.hpp"
#include "common/histogram.hpp"

namespace bench {

struct Timing {
  Duration warm_up;
  Duration measured;
};

struct Window {
  [[nodiscard]] bool contains(Instant time) const noexcept { return time >= begin && time < end; }

  Instant begin;
  Instant end;
};

// One fiber's own count.
class alignas(128) Client {
 public:
  enum class Role : std::uint8_t { client, background, wakeups };

  Client(const Window& window, Role role) noexcept : window_{window}, role_{role} {}

  // Latency runs from when the request was due, however late it was begun. Operations too quick to
  // time come in a batch, and each counts as the batch's mean.
  void answered(Instant due, Instant now, unsigned batch = 1) noexcept {
    if (!window_.contains(now)) return;
    longest_pause_ = std::max(longest_pause_, now - std::max(last_, window_.begin));
    last_ = now;
    latencies_.add((now - due) / batch, batch);
  }

 private:
  friend class Tally;

  const Window& window_;
  Role role_;
  Instant last_;
  Duration longest_pause_{};
  Histogram latencies_;
};

class Tally {
 public:
  Client& add_client() { return clients_.emplace_back(window, Client::Role::client); }
  Client& add_background() { return clients_.emplace_back(window, Client::Role::background); }
  Client& add_wakeups() { return clients_.emplace_back(window, Client::Role::wakeups); }

  // `cpus` is the CPU time used for each second of the window.
  [[nodiscard]] Figures figures(double cpus, const hearth::Stats& stats) const {
    Figures figures;
    Histogram latencies;
    Histogram background;
    Histogram wakeups;
    for (const Client& client : clients_) {
      if (client.role_ != Client::Role::client) {
        (client.role_ == Client::Role::background ? background : wakeups).merge(client.latencies_);
        continue;
      }
      latencies.merge(client.latencies_);
      const Duration last_pause = window.end - std::max(client.last_, window.begin);
      figures.longest_pause = std::max({figures.longest_pause, client.longest_pause_, last_pause});
    }
    const double length = seconds(window.end - window.begin);
    figures.throughput = static_cast<double>(latencies.total()) / length;
    figures.background = static_cast<double>(background.total()) / length;
    figures.p50 = latencies.quantile(0.50);
    figures.p90 = latencies.quantile(0.90);
    figures.p99 = latencies.quantile(0.99);
    figures.p999 = latencies.quantile(0.999);
    figures.wakeup_p50 = wakeups.quantile(0.50);
    figures.wakeup_p99 = wakeups.quantile(0.99);
    figures.cpus = cpus;
    if (latencies.total() != 0)
      figures.cpu_per_request = from_nanos(cpus / figures.throughput * 1e9);
    figures.stats = stats;
    return figures;
  }

  Window window;

 private:
  std::deque<Client> clients_;
};

}  // namespace bench
