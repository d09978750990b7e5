#include "threads/tally.hpp"

#include <algorithm>
#include <memory>

#include "hooks/caller.hpp"

namespace hearth::detail {

void Totals::add(const Tally& tally) noexcept {
  OfName& row = *std::find_if(by_name.begin(), by_name.end() - 1, [&](const OfName& each) {
    return each.threads == 0 || each.name == tally.name;
  });
  row.name = &row != &by_name.back() ? tally.name : ThreadName{"(others)"};
  ++row.threads;
  if (tally.waits_on_workers.get() != 0) ++row.fibers;
  row.waits_on_workers += tally.waits_on_workers.get();
  row.waits_on_kernel_threads += tally.waits_on_kernel_threads.get();
  row.returns += tally.returns.get();
}

namespace tallies {
namespace {

using Living = List<Tally, OwnLink>;

struct Books {
  SpinLock lock;
  Living living;
  Totals past;  // with the causes of the living too
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): threads are the process's
constinit Books books;

}  // namespace

void note_new_thread() noexcept {
  const QuietLock lock{books.lock};
  ++books.past.threads;
  books.past.most_at_once = std::max(books.past.most_at_once, ++books.past.at_once);
}

void note_end_of_thread() noexcept {
  const QuietLock lock{books.lock};
  if (books.past.at_once != 0) --books.past.at_once;  // it may not have been seen to start
}

void enrol(Tally& tally) noexcept {
  const QuietLock lock{books.lock};
  books.living.push_front(tally);
}

void withdraw(Tally& tally) noexcept {
  const QuietLock lock{books.lock};
  books.living.remove(tally);
  books.past.add(tally);
}

void note(Cause cause, long call) noexcept {
  const QuietLock lock{books.lock};
  ++books.past.by_cause[static_cast<std::size_t>(cause)];
  if (cause == Cause::call && static_cast<std::size_t>(call) < books.past.by_call.size())
    ++books.past.by_call[static_cast<std::size_t>(call)];
}

Duration time_on_workers(pid_t thread) noexcept {
  const QuietLock lock{books.lock};
  for (Tally* each = books.living.front(); each != nullptr; each = Living::after(*each)) {
    if (each->thread == thread) return each->time_on_workers.get();
  }
  return {};
}

void read(Totals& into) noexcept {
  const QuietLock lock{books.lock};
  into = books.past;
  for (Tally* each = books.living.front(); each != nullptr; each = Living::after(*each))
    into.add(*each);
}

void forget_all_in_child() noexcept { std::construct_at(&books); }

}  // namespace tallies
}  // namespace hearth::detail
