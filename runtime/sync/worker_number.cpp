#include <hearth/this_fiber.hpp>

#include "sched/wait.hpp"

unsigned hearth::this_fiber::worker() {
  return index(detail::require_fiber("this_fiber::worker()").core.remote.number.get());
}
