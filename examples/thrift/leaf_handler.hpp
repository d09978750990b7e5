// A leaf's handler. Nothing here knows of fibers: the benchmarks run it under TThreadedServer too.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "Leaf.h"

namespace search {

// Stands in for an index: a term's hits are made up from its bytes and the shard's number.
class LeafHandler : public LeafIf {
 public:
  explicit LeafHandler(std::uint32_t shard) : shard_{shard} {}

  void lookup(std::vector<Hit>& hits, const std::string& term) override {
    std::uint32_t hash = shard_;
    for (const char c : term) hash = (hash * 31) + static_cast<unsigned char>(c);
    hits.resize(3);
    for (Hit& hit : hits) {
      hash = (hash * 1'664'525) + 1'013'904'223;
      hit.document = (std::int64_t{shard_} << 32U) + hash;
      hit.score = static_cast<std::int32_t>(hash % 1000);
    }
  }

 private:
  std::uint32_t shard_;
};

}  // namespace search
