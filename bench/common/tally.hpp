// Counting a workload's requests within the measured window.
#pragma once

#include <algorithm>
#include <deque>

#include "common/results.hpp"
#include "common/shape.hpp"

namespace bench {

// One fiber's own count.
class alignas(128) Client {
 public:
  explicit Client(const Window& window) noexcept : window_{window} {}

  // Latency runs from when the request was due, however late it was begun.
  void answered(Instant due, Instant now) noexcept {
    if (!window_.contains(now)) return;
    longest_pause_ = std::max(longest_pause_, now - std::max(last_, window_.begin));
    last_ = now;
    latencies_.add(now - due);
  }

 private:
  friend class Tally;

  const Window& window_;
  Instant last_;
  Duration longest_pause_{};
  Histogram latencies_;
};

class Tally {
 public:
  Client& add_client() { return clients_.emplace_back(window); }
  Client& add_background() { return background_.emplace_back(window); }

  // `cpus` is the CPU time used for each second of the window.
  [[nodiscard]] Figures figures(double cpus, const hearth::Stats& stats) const {
    Figures figures;
    Histogram latencies;
    for (const Client& client : clients_) {
      latencies.merge(client.latencies_);
      const Duration last_pause = window.end - std::max(client.last_, window.begin);
      figures.longest_pause = std::max({figures.longest_pause, client.longest_pause_, last_pause});
    }
    const Duration length = window.end - window.begin;
    for (const Client& worker : background_)
      figures.background += static_cast<double>(worker.latencies_.total());
    figures.background /= seconds(length);
    figures.count(latencies, length);
    figures.set_cpus(cpus);
    figures.stats = stats;
    return figures;
  }

  Window window;

 private:
  std::deque<Client> clients_;
  std::deque<Client> background_;
};

}  // namespace bench
