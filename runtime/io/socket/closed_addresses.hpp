// The addresses that this process has just let go of.
//
// A socket outlives close() while another thread is inside the kernel retiring a request on it,
// or a registration of it. If that thread is preempted there, the address stays taken for
// milliseconds. No call waits for this, so bind() tries again when it is refused an address that
// was closed a moment ago.
#pragma once

#include <cstdint>
#include <hearth/detail/time.hpp>

#include "io/socket/native_address.hpp"

namespace hearth::detail {

// Addresses that share one only make a bind() that must fail take longer to.
enum class AddressHash : std::uint8_t {};

AddressHash hash_of(const NativeAddress& address) noexcept;

void note_closed(AddressHash address) noexcept;

// When it is no longer worth waiting for. That has long passed for most.
Instant lingers_until(AddressHash address) noexcept;

}  // namespace hearth::detail
