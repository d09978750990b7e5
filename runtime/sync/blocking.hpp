// Making a call on a pool's thread, and waiting for it.
#pragma once

#include <functional>
#include <hearth/result.hpp>

#include "sync/thread_pool.hpp"

namespace hearth::detail {

// As run_blocking(), but on `pool`, even for a plain thread.
Result<void> run_users_call(ThreadPool& pool, const std::function<void()>& work);

// As run_blocking(), for hearth's own work, which inherits nothing. An abandonable call may still
// be running when this returns an error, so it must own all that it uses.
Result<void> run_in_pool(PoolKind kind, std::function<void()> work, bool abandonable = false);

}  // namespace hearth::detail
