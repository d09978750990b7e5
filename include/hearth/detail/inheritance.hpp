// What passes from a fiber or a thread to the fibers that it starts and to its blocking calls.
#pragma once

#include <cstdint>
#include <hearth/detail/time.hpp>
#include <memory>

namespace hearth::detail {

struct Context;

template <class Value>
struct Binding;

// An immutable list, in which no key is twice.
template <class Value>
using Bindings = std::shared_ptr<const Binding<Value>>;

struct Inheritance {
  Bindings<std::shared_ptr<const void>> values;  // of each Inherited
  Bindings<std::uint64_t> origins;   // for each pool, the call of its that this descends from
  Instant callers_deadline = never;  // of a blocking call; no fiber inherits it
};

// Gives the caller another inheritance until the end of the block.
class InheritanceGuard {
 public:
  explicit InheritanceGuard(Inheritance inheritance);
  InheritanceGuard(const InheritanceGuard&) = delete;
  InheritanceGuard& operator=(const InheritanceGuard&) = delete;
  ~InheritanceGuard();

 private:
  Inheritance own_;
  Context* context_;
  const Inheritance* outer_;
};

}  // namespace hearth::detail
