// What Options::checked adds to hearth's calls. Until a checked runtime is made, each is one test.
#pragma once

#include <atomic>

namespace hearth::detail {

struct Context;  // a fiber or a plain thread

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): it is set once, for good
extern std::atomic<bool> has_made_checked_runtime;

inline bool may_be_checked() noexcept {
  return has_made_checked_runtime.load(std::memory_order_relaxed);
}

Context& current_context() noexcept;

// For the calling fiber. The first returns false if there is nothing to undo.
[[gnu::cold]] bool pin_if_checked() noexcept;
[[gnu::cold]] void unpin() noexcept;
[[gnu::cold]] void move_and_unpin() noexcept;

// A checked fiber that is not pinned keeps its worker during this block, and then moves to the
// next. A call that may wait twice needs one around it all, since two moves can lead back.
class EndsElsewhere {
 public:
  EndsElsewhere() noexcept : has_pinned_{may_be_checked() && pin_if_checked()} {}
  EndsElsewhere(const EndsElsewhere&) = delete;
  EndsElsewhere& operator=(const EndsElsewhere&) = delete;
  ~EndsElsewhere() {
    if (has_pinned_) move_and_unpin();
  }

 private:
  bool has_pinned_;
};

// The same without the move.
class EndsHere {
 public:
  EndsHere() noexcept : has_pinned_{may_be_checked() && pin_if_checked()} {}
  EndsHere(const EndsHere&) = delete;
  EndsHere& operator=(const EndsHere&) = delete;
  ~EndsHere() {
    if (has_pinned_) unpin();
  }

 private:
  bool has_pinned_;
};

// Who holds a Mutex. Only its holder writes it, so whoever reads its own name there holds the lock.
class KnownHolder {
 public:
  void note_caller() noexcept {
    if (may_be_checked()) holder_.store(&current_context(), std::memory_order_relaxed);
  }

  void forget() noexcept { holder_.store(nullptr, std::memory_order_relaxed); }

  // Ends the process if the caller is a checked fiber, and the holder.
  void refuse_caller() const noexcept { refuse_if_caller(holder_.load(std::memory_order_relaxed)); }

 private:
  [[gnu::cold]] static void refuse_if_caller(const Context* holder) noexcept;

  std::atomic<const Context*> holder_{nullptr};
};

}  // namespace hearth::detail
