// Fixtures and helpers for tests that run a real runtime.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <hearth/hearth.hpp>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>

#include "fiber/sanitizers.hpp"

namespace hearth::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

inline constexpr auto forever = std::chrono::hours{1};

inline constexpr std::string_view awkward_name = "a\"b\\c\n\x1b[31m<é>\xff";

struct Config {
  friend std::ostream& operator<<(std::ostream& out, const Config& config) {
    return out << config.workers << (config.io == IoBackend::uring ? "_uring" : "_epoll");
  }

  unsigned workers;
  IoBackend io;
};

// Runs a test on a runtime of each size, on both back ends.
class Live : public testing::TestWithParam<Config> {
 protected:
  void SetUp() override {
    try {
      restart(options());
    } catch (const std::system_error& error) {
      if (GetParam().io != IoBackend::uring) throw;
      GTEST_SKIP() << error.what();
    }
  }

  static Options options() {
    return {.workers = GetParam().workers, .policy = Policy{}, .io = GetParam().io};
  }

  void restart(const Options& with) { runtime_.emplace(with); }
  void restart_without_spares() {
    Options with = options();
    with.spare_threads = 0;
    restart(with);
  }
  void stop() { runtime_.reset(); }
  Runtime& runtime() { return runtime_.value(); }  // NOLINT(bugprone-unchecked-optional-access)

  template <class F>
  auto run(F&& body) {
    return runtime().run(std::forward<F>(body));
  }

 private:
  std::optional<Runtime> runtime_;
};

// For what the workers must do by themselves, where a spare thread would hide that they did not.
class WorkersAlone : public Live {
 protected:
  void SetUp() override {
    Live::SetUp();
    if (!IsSkipped()) restart_without_spares();
  }
};

template <class... Counts>
auto on_workers(Counts... counts) {
  return testing::Values(Config{counts, IoBackend::uring}..., Config{counts, IoBackend::epoll}...);
}

#define HEARTH_SUITE(name, ...) \
  using name = Live;            \
  INSTANTIATE_TEST_SUITE_P(, name, on_workers(__VA_ARGS__), testing::PrintToStringParamName())

inline bool sanitized() { return detail::sanitizers::has_asan() || detail::sanitizers::has_tsan(); }

// scripts/emulate_aarch64 sets it.
inline bool emulated() {
  return std::getenv("EMULATED_PROGRAM") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

// The sanitizers need the address space, and qemu-user ignores a limit on it.
inline bool can_limit_address_space() { return !sanitized() && !emulated(); }

// A repetition count, reduced where each repetition is slow.
inline int scaled(int count) { return sanitized() ? count / 10 : count; }

// Waits without giving up the worker, as a stuck fiber does. The test's time limit bounds it.
template <class Condition>
void hold_until(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(20us);
}

inline void hold_until(const std::atomic<bool>& flag) {
  hold_until([&] { return flag.load(); });
}

inline void compute_for(std::chrono::nanoseconds length) {
  for (const Clock::time_point end = Clock::now() + length; Clock::now() < end;) {
  }
}

// The message of the exception of type E that `call` throws.
template <class E, class Call>
std::string message_of(Call call) {
  try {
    static_cast<void>(call());
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace hearth::test
