// The live side of core/homing.hpp.
#pragma once

#include <hearth/home.hpp>

#include "fiber/fiber.hpp"

namespace hearth::detail {

// It is never freed, only used again. So a visit that outlasts its Home is harmless: it can cost
// the next one a stray sample.
struct HomeState : core::Home<RealMemory> {
  HomeState* next_unused = nullptr;
};

// Runs the job of a fiber that was spawned with a home.
void run_as_visit(Fiber& fiber);

}  // namespace hearth::detail
