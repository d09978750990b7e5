#include "fiber/pool.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "fiber/stack_pool.hpp"

namespace hearth::detail {
namespace {

struct PooledItem {
  void conceal() noexcept { is_free = true; }
  void reveal() noexcept { is_free = false; }

  PooledItem* next = nullptr;
  Pile<PooledItem> beneath;
  bool is_free = false;
};

class Pools : public testing::Test {
 protected:
  static constexpr std::size_t batch = 4;

  PooledItem& acquire(Cache<PooledItem>& cache) {
    return cache.acquire(depot, [this] {
      Pile<PooledItem> fresh;
      fresh.push(made.emplace_back());
      return fresh;
    });
  }

  // Takes so many from one cache, and then gives them all to another.
  void pass(std::size_t count, Cache<PooledItem>& from, Cache<PooledItem>& to) {
    std::set<PooledItem*> held;
    for (std::size_t i = 0; i < count; ++i) {
      PooledItem& item = acquire(from);
      EXPECT_FALSE(item.is_free);
      EXPECT_TRUE(held.insert(&item).second) << "it was handed out twice";
    }
    for (PooledItem* item : held) to.release(*item, depot, batch);
  }

  std::size_t trim() {
    std::size_t retired = 0;
    depot.trim([&](const Pile<PooledItem>& unneeded) { retired += unneeded.size(); });
    return retired;
  }

  std::deque<PooledItem> made;
  Depot<PooledItem> depot;
  Cache<PooledItem> spawner;
  Cache<PooledItem> finisher;
};

TEST_F(Pools, TheLatestToBeFreedIsUsedFirst) {
  PooledItem& first = acquire(spawner);
  PooledItem& second = acquire(spawner);
  spawner.release(second, depot, batch);
  spawner.release(first, depot, batch);
  EXPECT_TRUE(first.is_free);
  EXPECT_EQ(&acquire(spawner), &first);
}

TEST_F(Pools, WhatOneWorkerFreesComesBackToAnotherThatSpawns) {
  for (int i = 0; i < 100; ++i) pass(10, spawner, finisher);
  EXPECT_LE(made.size(), 10 + (2 * batch));
}

TEST_F(Pools, OnlyWhatLayUnusedForAWholePeriodIsRetired) {
  pass(5 * batch, spawner, finisher);
  finisher.give_all_back(depot);
  EXPECT_EQ(trim(), 0U);
  pass(2 * batch, spawner, spawner);
  spawner.give_all_back(depot);
  EXPECT_EQ(trim(), 3 * batch);
  EXPECT_EQ(trim(), 2 * batch);
  EXPECT_FALSE(depot.is_stocked());
}

TEST(StackPools, UseATrimmedStackAgainBeforeTheyMakeAnother) {
  StackPool pool;
  StackFactory factory;
  StackCache cache{pool, factory};
  // Slabs grow, so the last of these shares its slab with some that stay in use.
  Stack* last = nullptr;
  for (int i = 0; i < 8; ++i) last = &cache.acquire(StackClass{});
  cache.release(*last);
  cache.give_all_back();
  while (pool.trim([] {})) {
  }
  EXPECT_EQ(&cache.acquire(StackClass{}), last);
}

}  // namespace
}  // namespace hearth::detail
