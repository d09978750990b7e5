// The Edges of every number. Descriptor numbers are the process's, so this table must be too. It
// is a tree, as page tables are.
#include <sys/mman.h>

#include <new>

#include "io/backend/edges.hpp"

namespace hearth::detail {
namespace {

constexpr unsigned leaf_size = 1U << 8U;
constexpr unsigned branch_size = 1U << 11U;
using Leaf = std::array<Edges, leaf_size>;
using Branch = std::array<std::atomic<Leaf*>, branch_size>;

// What `slot` points to, which is made by whoever first asks. Null if there is no memory.
template <class T>
T* made_once(std::atomic<T*>& slot, int advice) noexcept {
  T* found = slot.load(std::memory_order_acquire);
  if (found != nullptr) return found;
  void* memory =
      ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  ::madvise(memory, sizeof(T), advice);
  T* made = new (memory) T{};
  if (slot.compare_exchange_strong(found, made)) return made;
  ::munmap(memory, sizeof(T));
  return found;
}

std::atomic<Branch*>& slot_of_branch(unsigned number) noexcept {
  static constinit std::array<std::atomic<Branch*>, (1U << 31U) / leaf_size / branch_size> root{};
  return root[number / leaf_size / branch_size];
}

std::atomic<Leaf*>& slot_of_leaf(Branch& branch, unsigned number) noexcept {
  return branch[number / leaf_size % branch_size];
}

}  // namespace

Edges* Edges::find(int fd) noexcept {
  if (fd < 0) return nullptr;
  const auto number = static_cast<unsigned>(fd);
  Branch* branch = slot_of_branch(number).load(std::memory_order_acquire);
  if (branch == nullptr) return nullptr;
  Leaf* leaf = slot_of_leaf(*branch, number).load(std::memory_order_acquire);
  return leaf != nullptr ? &(*leaf)[number % leaf_size] : nullptr;
}

// A forked child's leaves are wiped, since the waiters, the epoll sets and the holders of the locks
// are all its parent's.
Edges* Edges::try_of(int fd) noexcept {
  if (fd < 0) return nullptr;
  const auto number = static_cast<unsigned>(fd);
  Branch* branch = made_once(slot_of_branch(number), MADV_NORMAL);
  if (branch == nullptr) return nullptr;
  Leaf* leaf = made_once(slot_of_leaf(*branch, number), MADV_WIPEONFORK);
  return leaf != nullptr ? &(*leaf)[number % leaf_size] : nullptr;
}

Edges& Edges::of(int fd) {
  Edges* edges = try_of(fd);
  if (edges == nullptr) throw std::bad_alloc{};
  return *edges;
}

}  // namespace hearth::detail
