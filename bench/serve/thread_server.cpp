// A thread for each connection, with blocking calls.
#include <thread>

#include "live/stage.hpp"
#include "serve/servers.hpp"
#include "serve/work.hpp"

namespace bench::serve {

void serve_on_threads(Reading reading) {
  std::optional<DataService> service;
  if (const std::optional<DataPlan> plan = given_plan()) service.emplace(*plan, 1);
  std::thread{[&] {
    for (;;) {
      BlockingStream stream{hearth::detail::os::Fd{::accept(listener_fd, nullptr, nullptr)}};
      if (!stream.socket) continue;
      std::thread{[&, own = std::move(stream)]() mutable {
        answer(own, reading, service);
      }}.detach();
    }
  }}.detach();
  run_until_input_ends();
}

}  // namespace bench::serve
