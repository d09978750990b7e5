// What a model test asserts.
#pragma once

#include <gtest/gtest.h>

#include <iostream>

#include "model/checker.hpp"

namespace model {

inline void expect_sound(const Bounds& bounds, const std::function<void()>& scenario) {
  const Verdict verdict = explore(bounds, scenario);
  EXPECT_EQ(verdict.failure, "") << "in execution " << verdict.executions;
  EXPECT_GT(verdict.executions, 10U) << "the scenario has no races to speak of";
  std::cout << verdict.executions << " executions\n";
}

}  // namespace model
