// How tools/hearth_gdb.py finds fibers in a process or a core file, with no debug information.
#pragma once

#include <vector>

#include "sched/scheduler.hpp"

namespace hearth::detail {

// Lists a runtime for as long as it exists.
class DebuggerEntry {
 public:
  explicit DebuggerEntry(const Scheduler& scheduler);
  DebuggerEntry(const DebuggerEntry&) = delete;
  DebuggerEntry& operator=(const DebuggerEntry&) = delete;
  ~DebuggerEntry();

 private:
  // The script reads the first three.
  DebuggerEntry* next_ = nullptr;
  const void* const* lists_ = nullptr;  // of started fibers, one for each worker
  std::size_t workers_;
  std::vector<const void*> storage_;
};

}  // namespace hearth::detail
