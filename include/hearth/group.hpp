/// @file
/// Fibers that share data.
#pragma once

#include <memory>

namespace hearth {

namespace detail {
class GroupState;
}  // namespace detail

/// Marks fibers as sharing data, so that the scheduler gathers them under the last-level cache
/// where they have run most, for as long as that cache has idle workers to spare. It is a hint: it
/// owns no fiber, and changes nothing on a machine with one such cache. Copies name the same group.
/// A group belongs to the first runtime that spawns into it.
///
///     hearth::Group table_users;
///     scope.spawn({.group = &table_users}, [&] { scan(table); });
class Group {
 public:
  /// A new group.
  Group();

  /// Names the same group.
  Group(const Group&) = default;

  /// Names the other group from now on. Fibers stay in the one that they joined.
  Group& operator=(const Group&) = default;
  ~Group() = default;

 private:
  friend class detail::GroupState;

  std::shared_ptr<detail::GroupState> state_;
};

}  // namespace hearth
