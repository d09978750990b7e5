// Private caches, shared caches and memory bandwidth.
//
// Data is modelled in whole objects. Every use writes, so an object is in at most one L2 and one
// LLC, each of which holds some share of it. Replacement is random: when a full cache takes in
// more, all that it holds decays in proportion, which needs no list of its contents.
#pragma once

#include <cstddef>
#include <vector>

#include "sim/costs.hpp"

namespace bench::sim {

class Object {
 public:
  explicit Object(std::size_t bytes) noexcept : bytes_{static_cast<double>(bytes)} {}

 private:
  friend class Memory;

  struct Residue {
    double bytes = 0;
    double decay = 0;  // the cache's, when `bytes` was right
  };

  double bytes_;
  WorkerId last_user_ = hearth::detail::no_worker;
  Residue in_l2_;
  Residue in_llc_;
};

enum class Access : std::uint8_t { dependent, streaming };

class Memory {
 public:
  Memory(const Topology& topology, const Costs& costs);

  // The time that `worker` takes to go over all of `object`, starting at `now`.
  Duration use(Object& object, Access access, WorkerId worker, Instant now) noexcept;

 private:
  struct Cache {
    // Returns the bytes that were still there.
    double remove(const Object::Residue& residue) noexcept;
    Object::Residue insert(double bytes) noexcept;

    double capacity = 0;
    double occupied = 0;
    double decay = 0;  // the logarithm of how far its contents have been thinned out in all
  };

  struct Llc {
    Cache cache;
    double bandwidth = 0;
    Instant link_free_at;
  };

  Cache& l2_of(WorkerId worker) noexcept { return l2s_[l2_index_[index(worker)]]; }
  Llc& llc_of(WorkerId worker) noexcept { return llcs_[index(topology_.seat(worker).llc)]; }

  const Topology& topology_;
  const Costs& costs_;
  std::vector<Cache> l2s_;
  std::vector<std::size_t> l2_index_;
  std::vector<Llc> llcs_;
};

}  // namespace bench::sim
