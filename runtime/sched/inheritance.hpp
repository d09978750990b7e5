// Finding and passing on an Inheritance.
//
// A context points at its innermost InheritanceGuard's, or else at the one that its fiber was born
// with. A Fiber has no room for that pointer, so it is among the Extras, and
// Lineage::has_inheritance says whether there is one: that is all that a spawn looks at in a
// program that has none.
#pragma once

#include <cstdint>
#include <hearth/detail/inheritance.hpp>
#include <utility>

#include "fiber/fiber.hpp"

namespace hearth::detail {

template <class Value>
struct Binding {
  std::uint64_t key;
  Value value;
  Bindings<Value> rest;
};

// Never zero, and never the same twice in a process.
std::uint64_t unique_number() noexcept;

// The greatest so far. Reading it leaves its cache line shared.
std::uint64_t last_unique_number() noexcept;

template <class Value>
const Value* find_bound(const Bindings<Value>& list, std::uint64_t key) noexcept {
  if (!list) return nullptr;
  return list->key == key ? &list->value : find_bound(list->rest, key);
}

template <class Value>
Bindings<Value> unbind(const Bindings<Value>& list, std::uint64_t key) {
  if (find_bound(list, key) == nullptr) return list;
  if (list->key == key) return list->rest;
  return std::make_shared<Binding<Value>>(
      Binding<Value>{list->key, list->value, unbind(list->rest, key)});
}

// The old value goes, or a line of fibers that each set one would keep them all.
template <class Value>
Bindings<Value> rebind(const Bindings<Value>& list, std::uint64_t key, Value value) {
  return std::make_shared<Binding<Value>>(Binding<Value>{key, std::move(value), unbind(list, key)});
}

// The caller's, or null.
const Inheritance* current_inheritance() noexcept;

// A copy of that, or an empty one.
inline Inheritance copy_inheritance() noexcept {
  const Inheritance* own = current_inheritance();
  return own != nullptr ? *own : Inheritance{};
}

// Passes the caller's, which it must have, to a fiber that has yet to be launched.
void pass_on(Fiber& heir);

// At the caller's own end. It may run the values' destructors.
void disinherit(Fiber& self) noexcept;

}  // namespace hearth::detail
