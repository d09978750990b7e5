// The thread that the watchdog wakes, to call spares and dismiss them.
#pragma once

#include <atomic>
#include <latch>
#include <thread>

namespace hearth::detail {

class Scheduler;

class SpareCaller {
 public:
  // Throws std::system_error.
  explicit SpareCaller(Scheduler& scheduler);
  SpareCaller(const SpareCaller&) = delete;
  SpareCaller& operator=(const SpareCaller&) = delete;
  ~SpareCaller();

 private:
  void run(auto& spares) noexcept;

  Scheduler& scheduler_;
  std::atomic<bool> is_stopping_{false};
  std::latch has_settled_{1};
  std::thread thread_;
};

}  // namespace hearth::detail
