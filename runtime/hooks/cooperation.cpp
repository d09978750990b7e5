#include "hooks/cooperation.hpp"

#include <algorithm>
#include <hearth/cooperative.hpp>
#include <hearth/deadline.hpp>

namespace hearth::detail {
namespace {

class Entry {
 public:
  explicit Entry(Extras& extras) : extras_{extras} { extras_.cooperation = &cooperation_; }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { extras_.cooperation = nullptr; }

  [[nodiscard]] bool has_waited() const noexcept { return cooperation_.has_waited(); }

 private:
  Extras& extras_;
  Hooking hooking_;
  Cooperation cooperation_;
};

}  // namespace

Result<void> run_cooperative(void (*work)(void*), void* argument) {
  if (const std::errc error = interruption(); error != no_error) {
    give_way();
    return error;
  }
  const Worker* worker = fiber_worker();
  Extras* extras = worker != nullptr ? &extras_of(*worker->running()) : nullptr;
  if (extras == nullptr || extras->cooperation != nullptr) {
    work(argument);
    return {};
  }
  bool has_waited = false;
  {
    const Entry entry{*extras};
    work(argument);
    has_waited = entry.has_waited();
  }
  has_waited ? Worker::current()->consider_leaving() : give_way();
  return {};
}

Cooperation::~Cooperation() {
  for (Lot::Holding& holding : holdings_) {
    if (holding.lock != nullptr) Lot::of(holding.lock).remove(holding);
  }
}

bool Cooperation::sleep_until(Instant time) noexcept {
  return suspend([time] { return detail::sleep_until(time).has_value(); });
}

IoResult Cooperation::refuse() noexcept {
  constexpr unsigned prompt_refusals = 16;
  static_cast<void>(note_cut_short(*fiber_, std::errc::operation_canceled));
  if (++refusals_ > prompt_refusals) {
    const Shield shield;
    sleep_until(from_now(std::chrono::milliseconds{1}));
  }
  return -ECANCELED;
}

Lot::Holding* Cooperation::holding_of(const void* lock) noexcept {
  auto* const found = std::ranges::find(holdings_, lock, &Lot::Holding::lock);
  return found != holdings_.end() ? found : nullptr;
}

void Cooperation::note_locked(const void* lock) noexcept {
  if (is_guest_) return;
  if (Lot::Holding* again = holding_of(lock)) {
    ++again->depth;
  } else if (Lot::Holding* free = holding_of(nullptr)) {
    *free = {.lock = lock, .holder = this, .depth = 1};
    Lot::of(lock).add(*free);
  }
}

void Cooperation::note_unlocked(const void* lock) noexcept {
  Lot::Holding* holding = holding_of(lock);
  if (holding == nullptr || --holding->depth != 0) return;
  Lot::of(lock).remove(*holding);
  holding->lock = nullptr;
}

}  // namespace hearth::detail
