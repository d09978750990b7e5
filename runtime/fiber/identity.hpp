// Another thread's identity, which a fiber may run under: its thread-local storage and its id.
#pragma once

#include <functional>

namespace hearth::detail {

class Identity {
 public:
  // For the fiber. It takes the identity off before it switches, since others expect the worker's.
  virtual void take_off() noexcept = 0;
  virtual void put_on() noexcept = 0;

  // A signal's handler may interrupt the fiber, and run under the worker's own identity.
  [[nodiscard]] virtual bool is_on() const noexcept = 0;

  // Between these, which nest, no system call suspends the fiber.
  virtual void begin_calls_in_place() noexcept = 0;
  virtual void end_calls_in_place() noexcept = 0;
  [[nodiscard]] virtual bool makes_calls_in_place() const noexcept = 0;

  // Has that thread itself do `work`, while the fiber waits.
  virtual void delegate(const std::function<void()>& work) noexcept = 0;

 protected:
  ~Identity() = default;
};

}  // namespace hearth::detail
