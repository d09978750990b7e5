// A fiber from its allocation to its release.
#pragma once

#include <hearth/detail/job.hpp>
#include <hearth/options.hpp>

#include "fiber/fiber.hpp"

namespace hearth::detail {

class Worker;

// Builds a fiber that has yet to be launched. `worker` is the caller's, if it has one. Throws
// std::invalid_argument for a bad option, and whatever allocating or building the job throws.
Fiber& create_fiber(Scheduler& scheduler, Worker* worker, const SpawnOptions* options,
                    const JobRecipe& recipe);

// The same with the default options, for a fiber whose failure to start nobody would hear of. It
// gets its stack now, so this also throws as StackFactory::make() does.
Fiber& create_fiber_with_stack(Scheduler& scheduler, const JobRecipe& recipe);

// Throws what create_fiber() would for a bad option.
void check_options(const Scheduler& scheduler, const SpawnOptions& options);

// Throws std::invalid_argument if the group belongs to another runtime.
void join_group(Fiber& fiber, const Group& group, const Scheduler& scheduler);

[[noreturn]] void throw_forked();

void launch(Fiber& fiber) noexcept;

// Runs a fiber's job, if it has a stack, and ends it. Returns the worker that it ended on.
Worker& live(Worker& first, Fiber& fiber) noexcept;

// The same for a fiber that its joiner runs as a call.
Worker& live_as_callee(Worker& first, Fiber& fiber) noexcept;

// Stores the exception being handled as the fiber's failure.
void record_failure(Fiber& fiber) noexcept;

// Passes an exception that nobody joined to its handler.
void report(Failure failure) noexcept;

// For the owner of a finished fiber: destroys its result, reports its failure, and frees it.
void destroy_fiber(Fiber& fiber) noexcept;

}  // namespace hearth::detail
