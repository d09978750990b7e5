// The workloads in which data outlives the fibers that use it, as the live harness, `serve` and the
// simulator all run them.
#pragma once

#include <cstdint>

#include "common/random.hpp"

namespace bench {

struct DataPlan {
  enum class Request : std::uint8_t { per_request, write_behind, shards, fan_out, session, uneven };

  // The last two need no fibers.
  [[nodiscard]] bool suits_threads() const noexcept { return request >= Request::session; }
  [[nodiscard]] bool has_shards() const noexcept {
    return request == Request::shards || request == Request::fan_out;
  }

  // The memory of all the sessions, or of all the shards.
  [[nodiscard]] std::size_t bytes(unsigned clients, unsigned workers) const noexcept {
    return state * (has_shards() ? shards_per_worker * workers : clients);
  }

  // What sets it apart from the usual, to follow a workload's name.
  [[nodiscard]] const char* suffix() const noexcept {
    return has_shards() && only_reads ? " read" : "";
  }

  static constexpr unsigned shards_per_worker = 3;
  static constexpr unsigned fan_out = 3;
  static constexpr unsigned requests_per_flush = 8;
  static constexpr Duration flush = std::chrono::microseconds{75};

  Request request = Request::shards;
  std::size_t state = 0;  // of a session or a shard
  Duration wait{};  // the mean: for a back end in `per-request`, and otherwise between requests
  bool only_reads = false;
  // The rival: a long-lived fiber in `per-request`, and otherwise one pinned to each shard's
  // worker.
  bool by_hand = false;
  double steps_per_ns = 1;  // of Arithmetic
};

inline std::size_t pick_shard(Random& random, std::size_t shards) noexcept {
  return static_cast<std::size_t>(random.unit() * static_cast<double>(shards));
}

}  // namespace bench
