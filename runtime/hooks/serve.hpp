// What becomes of a system call, on a worker and on a kernel thread.
#pragma once

#include <span>

#include "hooks/call.hpp"
#include "io/readiness.hpp"

namespace hearth::detail {

// Whether it neither waits nor depends on the thread, and so is none of hearth's business.
bool runs_anywhere(const Frame& frame) noexcept;

// On a worker, under its own identity. It serves what it can serve exactly, and the caller sees
// that the rest gets to the thread's own kernel thread.
Verdict serve(Call& call) noexcept;

// On that kernel thread, or on any that is no guest's. It goes on with a call that is under way,
// and keeps hearth's tables true. Most calls are then made as they were written.
Verdict oversee(Call& call, const std::atomic<bool>& give_up) noexcept;

// Whether it is one of the waits for whose sake a thread would go to a worker. The first is quick,
// and the second decides for those that pass it.
bool may_be_wait(const Call& call) noexcept;
bool is_served_wait(const Call& call) noexcept;

// For such a wait on a kernel thread, whose events would only wake a worker for nothing.
void stop_watching(const Call& call) noexcept;

// Whether a deadline may cut it short. A wait for a disk, a lock or a child goes on.
bool waits_for_descriptor_or_time(const Call& call) noexcept;

bool is_write(const Call& call) noexcept;

// Such a call must be made from its own place in the code, where its child goes on.
bool is_clone(const Call& call) noexcept;

// --- The kinds of call. Each works in both places. ---

Verdict serve_transfer(Call& call) noexcept;
Verdict serve_poll(Call& call) noexcept;
Verdict serve_select(Call& call) noexcept;
Verdict serve_epoll(Call& call) noexcept;
Verdict serve_sleep(Call& call) noexcept;

// The time limit of a poll, a select or an epoll wait. Nothing, if the call is one for the kernel.
std::optional<Duration> limit_of_poll(const Call& call) noexcept;

// For the calls that wait for descriptors or for time. Nothing means that they should look again.
std::optional<Verdict> await(Call& call, std::span<const Interest> interests) noexcept;

}  // namespace hearth::detail
