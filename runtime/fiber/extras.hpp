// What few fibers have: a name, the values of FiberLocals, an inheritance, listeners for its
// cancellation, and an adapter's CancellationTest.
#pragma once

#include <algorithm>
#include <cstddef>
#include <forward_list>
#include <functional>
#include <hearth/detail/cancellation_test.hpp>
#include <hearth/detail/inheritance.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/fiber_local.hpp>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace hearth::detail {

class Trampoline;

// Hears of each wait that its fiber is about to make, once the fiber says what that is for.
class WaitObserver {
 public:
  virtual void before_wait(Ticket ticket) noexcept = 0;

 protected:
  ~WaitObserver() = default;
};

using Listeners = std::forward_list<std::function<void()>>;

class Extras {
 public:
  static constexpr std::size_t longest_name = 256;

  Extras() = default;
  Extras(const Extras&) = delete;
  Extras& operator=(const Extras&) = delete;
  ~Extras() { clear_locals(); }

  [[nodiscard]] std::string_view name() const noexcept { return name_; }

  void rename(std::string_view name) {
    if (name.size() > longest_name) {
      throw std::invalid_argument{"hearth: a fiber's name has " + std::to_string(name.size()) +
                                  " bytes; the limit is " + std::to_string(longest_name)};
    }
    name_ = name;
    name_for_debugger = name_.c_str();
    name_size_for_debugger = name_.size();
  }

  [[nodiscard]] void* find(const LocalKey* key) const noexcept {
    for (const Local& local : locals_) {
      if (local.key == key) return local.value.get();
    }
    return nullptr;
  }

  void* add(const std::shared_ptr<const LocalKey>& key, LocalValue value) {
    void* added = locals_.emplace_back(Local{key.get(), key, std::move(value)}).value.get();
    drop_orphans();
    return added;
  }

  void swap_locals(Extras& other) noexcept { locals_.swap(other.locals_); }

  // A value's destructor may use other locals, and so add some.
  void clear_locals() noexcept {
    while (!locals_.empty()) {
      const LocalValue newest = std::move(locals_.back().value);
      locals_.pop_back();
    }
  }

  Inheritance inherited_at_spawn;
  const Inheritance* inheritance = nullptr;  // that, or a guard's

  Listeners listeners;  // under the fiber's lock, until it is cancelled
  CancellationTest is_cancellation = nullptr;

  // A debugger knows no string's layout.
  const char* name_for_debugger = nullptr;
  std::size_t name_size_for_debugger = 0;

  WaitObserver* observer = nullptr;
  Trampoline* trampoline = nullptr;  // while it resumes coroutines as a setter

 private:
  struct Local {
    const LocalKey* key;
    std::weak_ptr<const LocalKey> owner;
    LocalValue value;
  };

  // Newest first. Here too a value's destructor may change the list.
  void drop_orphans() noexcept {
    for (std::size_t end = locals_.size(); end > 0; end = std::min(end - 1, locals_.size())) {
      const auto local = locals_.begin() + static_cast<std::ptrdiff_t>(end - 1);
      if (!local->owner.expired()) continue;
      const LocalValue orphan = std::move(local->value);
      locals_.erase(local);
    }
    if (locals_.capacity() > 64 && locals_.size() < locals_.capacity() / 8) locals_.shrink_to_fit();
  }

  std::string name_;
  std::vector<Local> locals_;
};

// The calling fiber's, which are made if need be, or else the calling thread's.
Extras& callers_extras();

}  // namespace hearth::detail
