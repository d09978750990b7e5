// The way between a public handle and its descriptor.
#pragma once

#include <hearth/stream.hpp>
#include <memory>

#include "io/descriptor.hpp"

namespace hearth::detail {

struct HandleAccess {
  // Null if the handle has none, which counts as closed.
  static Descriptor* of(const Handle& handle) noexcept { return handle.descriptor_.get(); }

  template <class Kind>
  static Kind wrap(std::unique_ptr<Descriptor> descriptor) noexcept {
    Kind handle;
    static_cast<Handle&>(handle).descriptor_ = std::move(descriptor);
    return handle;
  }

  // Unless the mode is `waits`, it fails with `std::errc::operation_would_block` rather than wait.
  template <class Listener>
  static auto accept(Listener& listener, AcceptMode mode) {
    return listener.take(mode);
  }
};

// Takes over a caller's descriptor, and makes it non-blocking unless it is a file.
Result<std::unique_ptr<Descriptor>> adopt(int fd, Descriptor::Kind kind);

}  // namespace hearth::detail
