#include "fiber/block_pool.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "os/mapping.hpp"

namespace hearth::detail {
namespace {

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t page_header_bytes = 64;
constexpr unsigned blocks_per_page = (page_bytes - page_header_bytes) / block_bytes;
constexpr unsigned pages_per_chunk = BlockBatch::capacity / blocks_per_page;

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

}  // namespace

void BlockBatch::fill_with_new() {
  Chunk* chunk = std::make_unique_for_overwrite<Chunk>().release();
  std::byte* page = page_of(chunk->bytes.data() + chunk->bytes.size());
  for (unsigned p = 0; p < pages_per_chunk; ++p) {
    page -= page_bytes;
    ::new (page) PageHeader{chunk};
    for (unsigned b = blocks_per_page; b-- > 0;) push(page + page_header_bytes + (b * block_bytes));
  }
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): its pages own it

void retire_block(void* block) noexcept {
  sanitizers::poison(block, block_bytes);
  std::byte* page = page_of(block);
  PageHeader& header = *std::launder(reinterpret_cast<PageHeader*>(page));
  if (--header.blocks_left != 0) return;
  Chunk* chunk = header.chunk;
  os::release_pages({page, page_bytes});
  if (--chunk->pages_left == 0) delete chunk;
}

BlockDepot::~BlockDepot() {
  unneeded_ = size_;
  trim();
}

void BlockDepot::withdraw(BlockBatch& batch) noexcept {
  const std::lock_guard lock{lock_};
  if (top_ == nullptr) return;
  Deposit* deposit = std::exchange(top_, top_->next);
  unneeded_ = std::min(unneeded_, --size_);
  batch.swap(deposit->rest);
  std::destroy_at(deposit);
  batch.push(deposit);
}

void BlockDepot::deposit(BlockBatch& batch) noexcept {
  auto* deposit = ::new (batch.pop()) Deposit;
  deposit->rest.swap(batch);
  const std::lock_guard lock{lock_};
  deposit->next = std::exchange(top_, deposit);
  ++size_;
}

bool BlockDepot::trim() noexcept {
  std::unique_lock lock{lock_};
  for (std::size_t left = unneeded_; left > 0; --left) {
    lock.unlock();
    {
      BlockBatch retired;
      withdraw(retired);
    }
    lock.lock();
  }
  unneeded_ = size_;
  return size_ != 0;
}

}  // namespace hearth::detail
