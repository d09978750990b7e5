#include "fiber/block_pool.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "os/mapping.hpp"

namespace hearth::detail {
namespace {

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t page_header_bytes = 64;
constexpr unsigned blocks_per_page = (page_bytes - page_header_bytes) / block_bytes;
constexpr unsigned pages_per_chunk = blocks_in_batch / blocks_per_page;

struct Chunk {  // NOLINT(cppcoreguidelines-pro-type-member-init): its pages are touched on demand
  std::atomic<unsigned> pages_left{pages_per_chunk};
  std::array<std::byte, (pages_per_chunk + 1) * page_bytes> bytes;
};

struct PageHeader {
  Chunk* chunk;
  std::atomic<unsigned> blocks_left{blocks_per_page};
};

std::byte* page_of(void* address) noexcept {
  return static_cast<std::byte*>(address) -
         (reinterpret_cast<std::uintptr_t>(address) % page_bytes);
}

void retire(Pile<FreeBlock> batch) noexcept {
  while (!batch.empty()) retire_block(&batch.pop());
}

}  // namespace

Pile<FreeBlock> BlockCache::make_batch() {
  Pile<FreeBlock> batch;
  Chunk* chunk = std::make_unique_for_overwrite<Chunk>().release();
  // NOLINTNEXTLINE(misc-const-correctness): it is written by placement new
  std::byte* page = page_of(chunk->bytes.data() + chunk->bytes.size());
  for (unsigned p = 0; p < pages_per_chunk; ++p) {
    page -= page_bytes;
    ::new (page) PageHeader{chunk};
    for (unsigned b = blocks_per_page; b-- > 0;)
      batch.push(*::new (page + page_header_bytes + (b * block_bytes)) FreeBlock);
  }
  return batch;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): its pages own the chunk
}

void retire_block(void* block) noexcept {
  sanitizers::poison(block, block_bytes);
  std::byte* page = page_of(block);
  PageHeader& header = *std::launder(reinterpret_cast<PageHeader*>(page));
  if (--header.blocks_left != 0) return;
  Chunk* chunk = header.chunk;
  os::release_pages({page, page_bytes});
  if (--chunk->pages_left == 0) delete chunk;
}

BlockPool::~BlockPool() {
  while (depot.is_stocked()) retire(depot.withdraw());
}

bool BlockPool::trim(const std::function<void()>& pause) noexcept {
  depot.trim([&pause](Pile<FreeBlock> batch) {
    retire(batch);
    pause();
  });
  return depot.is_stocked();
}

}  // namespace hearth::detail
