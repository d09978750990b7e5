#include <hearth/inherited.hpp>

#include "sched/heritage.hpp"

namespace hearth::detail {

const std::shared_ptr<const void>* find_inherited(const InheritedKey& key) noexcept {
  const Heritage* own = current_heritage();
  return own != nullptr ? find_bound(own->values, key.load()) : nullptr;
}

Heritage heritage_with(InheritedKey& key, std::shared_ptr<const void> value) {
  if (std::uint64_t unused = 0; key == unused) key.compare_exchange_strong(unused, unique_number());
  Heritage heritage = copy_heritage();
  heritage.values = value ? rebind(heritage.values, key.load(), std::move(value))
                          : unbind(heritage.values, key.load());
  return heritage;
}

}  // namespace hearth::detail
