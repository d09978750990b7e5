#include "fiber/unwind.hpp"

#include <unwind.h>

#include <algorithm>
#include <memory>
#include <span>

#include "os/valgrind.hpp"

// Code that runs on a borrowed stack, of which the sanitizers have not been told.
#define HEARTH_UNSEEN \
  [[gnu::noinline]] __attribute__((no_sanitize("address", "thread", "undefined")))

namespace hearth::detail {
namespace {

bool lies_on(const Stack& stack, std::uintptr_t address) noexcept {
  return address - reinterpret_cast<std::uintptr_t>(stack.low) < stack.bytes;
}

struct Excursion {
  Frames* frames;
  std::byte* spare_top;
  const volatile std::byte* context_end = nullptr;
};

HEARTH_UNSEEN void* capture_on_spare_stack(void* frames) noexcept {
  static_cast<Frames*>(frames)->capture();
  return nullptr;
}

// Runs on top of the fiber, with its registers restored, as if the fiber had called it. It leaves
// for good, so only its own small frame is written there, over the saved context.
HEARTH_UNSEEN Transfer visit_fiber(Transfer from) noexcept {
  auto& excursion = *static_cast<Excursion*>(from.data);
  excursion.context_end = static_cast<std::byte*>(__builtin_dwarf_cfa());
  hearth_call(excursion.frames, &capture_on_spare_stack, excursion.spare_top);
  boost::context::detail::jump_fcontext(from.fctx, nullptr);
  __builtin_trap();
}

// The context's layout is Boost's own, and is put back without being understood.
HEARTH_UNSEEN void make_excursion(SavedContext saved, const std::byte* stack_top,
                                  Excursion& excursion) noexcept {
  constexpr std::ptrdiff_t largest_context = 256;
  // NOLINTNEXTLINE(*-avoid-c-arrays): std::array's members are instrumented
  std::byte copy[largest_context];
  auto* context = static_cast<volatile std::byte*>(saved);
  const std::ptrdiff_t size =
      stack_top - context < largest_context ? stack_top - context : largest_context;
  for (std::ptrdiff_t i = 0; i < size; ++i) copy[i] = context[i];
  boost::context::detail::ontop_fcontext(saved, &excursion, &visit_fiber);
  for (std::ptrdiff_t i = 0; i < size && context + i < excursion.context_end; ++i)
    context[i] = copy[i];
}

}  // namespace

void Frames::capture() noexcept {
  first_ = size_ = 0;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        auto& self = *static_cast<Frames*>(argument);
        self.frames_[self.size_++] = {_Unwind_GetIP(context), _Unwind_GetCFA(context)};
        return self.size_ < self.frames_.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      this);
}

void Frames::capture(const Fiber& suspended) {
  first_ = size_ = 0;
  if (!can_call_on_stack || suspended.saved == nullptr || suspended.stack == nullptr) return;
  struct alignas(16) Spare {
    std::array<std::byte, std::size_t{64} * 1024> bytes;
  };
  const auto spare = std::make_unique_for_overwrite<Spare>();
  const unsigned id = os::valgrind::add_stack(spare->bytes.begin(), spare->bytes.end());
  Excursion excursion{this, spare->bytes.end()};
  make_excursion(suspended.saved, suspended.stack->low + suspended.stack->bytes, excursion);
  os::valgrind::remove_stack(id);
  // The excursion's own frames come first, and lie on the spare stack or below the saved context.
  const auto resumes_at = reinterpret_cast<std::uintptr_t>(excursion.context_end);
  const auto is_the_fibers = [&](const Frame& frame) {
    return lies_on(*suspended.stack, frame.data) && frame.data >= resumes_at;
  };
  const std::span all = std::span{frames_}.first(size_);
  first_ = static_cast<std::size_t>(std::ranges::find_if(all, is_the_fibers) - all.begin());
}

bool Frames::include(const void* frame) const noexcept {
  const std::span own = std::span{frames_}.subspan(first_, size_ - first_);
  return std::ranges::count(own, reinterpret_cast<std::uintptr_t>(frame), &Frame::data) != 0;
}

std::vector<const void*> Frames::on(const Stack& stack) const {
  constexpr std::size_t most = 64;
  std::vector<const void*> addresses;
  for (std::size_t i = first_; i < size_ && addresses.size() < most; ++i) {
    const auto [code, data] = frames_[i];
    if (code == 0 || !(stack.serves_thread || lies_on(stack, data))) continue;
    addresses.push_back(reinterpret_cast<const void*>(code));  // NOLINT(performance-no-int-to-ptr)
  }
  return addresses;
}

}  // namespace hearth::detail
