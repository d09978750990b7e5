// Keeping the two ends of a connection within the process together.
//
// The kernel does not say who made a socket readable, but a fiber that sends to another of its own
// process knows. It wakes the reader itself, and so may hand off to it. One exchange never repays
// a move, so the reader goes by what staying apart has cost since it last had another partner.
#pragma once

#include <cstdint>
#include <utility>

#include "policy/reservation.hpp"

namespace hearth::detail::policy {

// One that runs on would only wake the reader for each message, where epoll lets them gather.
inline bool wakes_other_end(const Policy& policy, const FiberRecord& sender) noexcept {
  return policy.pairs && policy.handoff && sender.run_after_wake() <= tuning::about_to_block;
}

class Partner {
 public:
  // Returns what a handoff from `sender` is worth, beyond the wake that it saves.
  Duration note_message_from(FiberKey sender) noexcept {
    const auto tag = static_cast<std::uint8_t>(
        (static_cast<std::uintptr_t>(sender) * 0x9E37'79B9'7F4A'7C15U) >> 56U);
    if (std::exchange(tag_, tag) != tag) messages_ = 0;
    if (messages_ < tuning::pair_horizon) ++messages_;
    return messages_ * tuning::crossing;
  }

 private:
  std::uint8_t tag_ = 0;
  std::uint8_t messages_ = 0;
};

}  // namespace hearth::detail::policy
