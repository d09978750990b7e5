// What a fiber waits for, in the words of dumps and of the gdb commands.
#pragma once

#include <array>
#include <hearth/detail/wait_queue.hpp>

#include "topology/ids.hpp"

namespace hearth::detail {

// By Awaiting. One that ends in a space is followed by the descriptor's number.
inline constexpr std::array awaited_in_words{"a timer",
                                             "room in a Channel",
                                             "a value from a Channel",
                                             "a select",
                                             "a Mutex",
                                             "a SharedMutex",
                                             "a ConditionVariable",
                                             "a Semaphore",
                                             "an Event, a WaitGroup or a Future",
                                             "a Task",
                                             "a Scope's children",
                                             "room in a Scope",
                                             "input on descriptor ",
                                             "room on descriptor ",
                                             "another call on the same descriptor",
                                             "a futex",
                                             "its kernel thread",
                                             "the kernel to end a call"};
static_assert(awaited_in_words.size() == index(Awaiting::close) + 1);

}  // namespace hearth::detail
