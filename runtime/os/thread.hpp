// Settings of the calling thread.
#pragma once

#include <pthread.h>
#include <sys/prctl.h>

#include <string>

namespace hearth::detail::os {

inline void name_this_thread(const std::string& name) noexcept {
  ::pthread_setname_np(::pthread_self(), name.c_str());
}

// By default the kernel may delay a futex or epoll timeout by 50 µs to batch it with others.
inline void make_timeouts_precise() noexcept { ::prctl(PR_SET_TIMERSLACK, 1UL); }

}  // namespace hearth::detail::os
