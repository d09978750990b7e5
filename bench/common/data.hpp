// The workloads in which data outlives the fibers that use it, as the live harness, `serve` and the
// simulator all run them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/random.hpp"

namespace bench {

struct Shape;

enum class Keys : std::uint8_t { uniform, zipf, hot };

inline constexpr auto key_names = std::to_array<std::string_view>({"uniform", "zipf", "hot"});
inline constexpr auto access_names = std::to_array<std::string_view>({"write", "read"});

struct DataUse {
  // What sets it apart from the usual, to follow a workload's name.
  [[nodiscard]] std::string suffix() const;

  Keys keys = Keys::uniform;
  bool only_reads = false;
};

struct DataPlan {
  enum class Request : std::uint8_t { per_request, shards, fan_out, session, uneven };

  // The last two need no fibers.
  [[nodiscard]] bool suits_threads() const noexcept { return request >= Request::session; }
  [[nodiscard]] bool has_shards() const noexcept {
    return request == Request::shards || request == Request::fan_out;
  }

  static constexpr unsigned shards_per_worker = 3;
  static constexpr unsigned fan_out = 3;

  Request request = Request::shards;
  std::size_t state = 0;  // of a session or a shard
  Duration wait{};  // the mean: for a back end in `per-request`, and otherwise between requests
  DataUse use{};
  // The rival: a long-lived fiber in `per-request`, and otherwise one pinned to each shard's
  // worker.
  bool by_hand = false;
  double steps_per_ns = 1;  // of Arithmetic
};

struct DataWorkload {
  [[nodiscard]] DataPlan plan(const Shape& shape) const;

  std::string_view name;
  std::string_view description;
  DataPlan::Request request;
  double load;  // its usual clients, as a percentage of the workers
};

inline constexpr auto data_workloads = std::to_array<DataWorkload>({
    {"per-request", "`warm`, with a new fiber for each request", DataPlan::Request::per_request,
     150},
    {"shards", "a request walks one of 3 shards a worker, under its lock",
     DataPlan::Request::shards, 1600},
    {"fan-out", "a request spawns a fiber for each of 3 shards", DataPlan::Request::fan_out, 800},
});

// Under `hot`, four requests in five are for the first shard.
class ShardPicker {
 public:
  ShardPicker(Keys keys, unsigned shards);

  [[nodiscard]] unsigned pick(Random& random) const noexcept {
    const auto found = std::ranges::lower_bound(bounds_, random.unit() * bounds_.back());
    return static_cast<unsigned>(found - bounds_.begin());
  }

 private:
  std::vector<double> bounds_;
};

}  // namespace bench
