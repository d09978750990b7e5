#include "topology/machine.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>
#include <new>
#include <set>
#include <stdexcept>

#include "os/error.hpp"
#include "os/process_cpus.hpp"
#include "topology/source.hpp"

namespace hearth::detail {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;
using TopologyHandle = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

TopologyHandle make_handle() {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) throw std::bad_alloc{};
  return {handle, &hwloc_topology_destroy};
}

unsigned weight(hwloc_const_bitmap_t set) noexcept {
  return static_cast<unsigned>(std::max(0, hwloc_bitmap_weight(set)));
}

unsigned count(hwloc_topology_t handle, hwloc_obj_type_t type) noexcept {
  return static_cast<unsigned>(std::max(0, hwloc_get_nbobjs_by_type(handle, type)));
}

// A group is known by its lowest CPU, so objects that cover the same threads get the same key.
unsigned key(hwloc_obj_t object) noexcept {
  return static_cast<unsigned>(hwloc_bitmap_first(object->cpuset));
}

hwloc_obj_t wider(hwloc_obj_t a, hwloc_obj_t b) noexcept {
  return b != nullptr && weight(b->cpuset) > weight(a->cpuset) ? b : a;
}

// The objects above one hardware thread. Real machines lack any of them.
struct Ancestry {
  explicit Ancestry(hwloc_obj_t thread) noexcept : core{thread} {
    for (hwloc_obj_t object = thread; object != nullptr; object = object->parent) {
      if (object->type == HWLOC_OBJ_CORE) core = object;
      if (object->type == HWLOC_OBJ_L1CACHE || object->type == HWLOC_OBJ_L2CACHE) l2 = object;
      if (hwloc_obj_type_is_dcache(object->type) != 0) llc = object;
      if (package == nullptr && (object->type == HWLOC_OBJ_PACKAGE || object->parent == nullptr)) {
        package = object;
      }
      if (memory == nullptr && (object->memory_arity > 0 || object->parent == nullptr)) {
        memory = object;
      }
    }
  }

  hwloc_obj_t core;
  hwloc_obj_t l2 = nullptr;
  hwloc_obj_t llc = nullptr;
  hwloc_obj_t package = nullptr;
  hwloc_obj_t memory = nullptr;
};

unsigned speed_of(hwloc_topology_t handle, hwloc_obj_t thread) noexcept {
  const int kind = hwloc_cpukinds_get_by_cpuset(handle, thread->cpuset, 0);
  int rank = 0;
  if (kind >= 0) {
    hwloc_cpukinds_get_info(handle, static_cast<unsigned>(kind), nullptr, &rank, nullptr, nullptr,
                            0);
  }
  return static_cast<unsigned>(std::max(0, rank));
}

HardwareThread describe(hwloc_topology_t handle, hwloc_obj_t thread, const Ancestry& above) {
  hwloc_obj_t llc = wider(above.core, above.llc != nullptr ? above.llc : above.package);
  hwloc_obj_t cluster = above.core;
  while (cluster->parent != nullptr && weight(cluster->cpuset) == weight(above.core->cpuset)) {
    cluster = cluster->parent;
  }
  if (weight(cluster->cpuset) > weight(llc->cpuset)) cluster = llc;
  const auto bytes = [](hwloc_obj_t cache) -> std::size_t {
    return cache != nullptr ? cache->attr->cache.size : 0;
  };
  return {.cpu = thread->os_index,
          .core = key(above.core),
          .cluster = key(cluster),
          .llc = key(llc),
          .node = key(wider(llc, above.memory)),
          .memory = key(above.memory),
          .speed = speed_of(handle, thread),
          .shares_l2 = wider(above.core, above.l2) != above.core,
          .l2_bytes = bytes(above.l2),
          .llc_bytes = bytes(above.llc)};
}

}  // namespace

Machine::Machine(hwloc_topology* tree, bool real) : real_{real} {
  std::set<unsigned> cores;
  std::set<hwloc_obj_t> llcs;
  for (unsigned i = 0; i < count(tree, HWLOC_OBJ_PU); ++i) {
    hwloc_obj_t thread = hwloc_get_obj_by_type(tree, HWLOC_OBJ_PU, i);
    const Ancestry above{thread};
    threads_.push_back(describe(tree, thread, above));
    cores.insert(key(above.core));
    if (above.llc != nullptr) llcs.insert(above.llc);
  }
  if (threads_.empty()) throw std::invalid_argument{"it has no hardware threads"};
  totals_ = {.threads = static_cast<unsigned>(threads_.size()),
             .cores = static_cast<unsigned>(cores.size()),
             .llcs = static_cast<unsigned>(llcs.size()),
             .numa_nodes = count(tree, HWLOC_OBJ_NUMANODE),
             .packages = count(tree, HWLOC_OBJ_PACKAGE),
             .cpu_kinds = static_cast<unsigned>(std::max(0, hwloc_cpukinds_get_nr(tree, 0)))};
  online_ = in_cpuset_ = totals_.threads;
}

Machine Machine::discover() {
  const TopologyHandle handle = make_handle();
  hwloc_topology_t tree = handle.get();
  hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                     HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                     HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(tree) != 0) {
    const int error = os::last_error();
    os::fail(error, "hwloc cannot read this machine's topology");
  }
  const unsigned online = weight(hwloc_topology_get_topology_cpuset(tree));
  const unsigned in_cpuset = weight(hwloc_topology_get_allowed_cpuset(tree));

  // The calling thread's own mask may be one CPU: it could be a worker of another runtime.
  const os::CpuSet mask = os::process_cpus();
  const Bitmap usable{hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(tree)),
                      &hwloc_bitmap_free};
  if (!usable) throw std::bad_alloc{};
  for (unsigned i = 0; mask.size() != 0 && i < count(tree, HWLOC_OBJ_PU); ++i) {
    const unsigned cpu = hwloc_get_obj_by_type(tree, HWLOC_OBJ_PU, i)->os_index;
    if (!mask.has(cpu)) hwloc_bitmap_clr(usable.get(), cpu);
  }
  hwloc_topology_restrict(tree, usable.get(), 0);

  Machine machine{tree, true};
  machine.online_ = online;
  machine.in_cpuset_ = in_cpuset;
  return machine;
}

Machine Machine::load(const std::string& source) {
  const TopologySource input = read_topology_source(source);
  const TopologyHandle handle = make_handle();
  // After a refused source, loading would quietly describe this machine instead.
  const int refused = input.is_xml
                          ? hwloc_topology_set_xmlbuffer(handle.get(), input.text.c_str(),
                                                         static_cast<int>(input.text.size() + 1))
                          : hwloc_topology_set_synthetic(handle.get(), input.text.c_str());
  if (refused != 0 || hwloc_topology_load(handle.get()) != 0) {
    throw std::invalid_argument{why_refused(input)};
  }
  return {handle.get(), false};
}

}  // namespace hearth::detail
