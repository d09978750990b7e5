#include <hearth/inherited.hpp>

#include "sched/inheritance.hpp"

namespace hearth::detail {

const std::shared_ptr<const void>* find_inherited(const InheritedKey& key) noexcept {
  const Inheritance* own = current_inheritance();
  return own != nullptr ? find_bound(own->values, key.load()) : nullptr;
}

Inheritance inheritance_with(InheritedKey& key, std::shared_ptr<const void> value) {
  if (std::uint64_t unused = 0; key == unused) key.compare_exchange_strong(unused, unique_number());
  Inheritance inheritance = copy_inheritance();
  inheritance.values = value ? rebind(inheritance.values, key.load(), std::move(value))
                             : unbind(inheritance.values, key.load());
  return inheritance;
}

}  // namespace hearth::detail
