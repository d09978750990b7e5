// One mapping, cut into guarded stacks of one size. It is small, since a single stack in use keeps
// all of its address space.
#pragma once

#include <cstddef>
#include <hearth/detail/list.hpp>
#include <vector>

#include "fiber/stack.hpp"
#include "os/mapping.hpp"

namespace hearth::detail {

struct Slab {
  // Holds as many as have been made before, up to a few MiB. Throws std::system_error or
  // std::bad_alloc.
  Slab(StackClass of_size, std::size_t made_before);
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;
  ~Slab();

  [[nodiscard]] bool is_cut_up() const noexcept { return stacks.size() == capacity; }

  // For its maker. Throws std::system_error.
  Stack& cut(StackPool& pool, std::size_t serial);

  // Returns the memory of `unneeded` to the system.
  void release_unneeded() noexcept;

  StackClass size;
  std::size_t capacity;
  std::vector<Stack> stacks;
  os::Mapping mapping;

  // The trimmer's, during a trim.
  Pile<Stack> unneeded;
  ListLink<Slab> to_trim;

  // Under its pool's lock.
  Pile<Stack> clean;  // free, and with no memory
  ListLink<Slab> stocked;
  ListLink<Slab> owned;
};

}  // namespace hearth::detail
