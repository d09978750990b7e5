// hearth's server, as a user would write it. Its settings come from the environment.
#include <hearth/hearth.hpp>

#include "live/stage.hpp"
#include "serve/servers.hpp"
#include "serve/work.hpp"

namespace bench::serve {

void serve_on_hearth(Reading reading) {
  const std::optional<DataPlan> plan = given_plan();
  hearth::Runtime runtime;
  std::optional<DataService> service;
  if (plan) service.emplace(*plan, runtime.workers());
  const auto handle = [&](hearth::TcpStream stream) { answer(stream, reading, service); };
  hearth::Server server{{.max_connections = 1'000'000}};
  auto listener = hearth::TcpListener::adopt(listener_fd).value();
  [[maybe_unused]] const auto serving =
      runtime.spawn([&] { server.serve(listener, handle).value(); });
  while (receive<char>(STDIN_FILENO)) transmit(STDIN_FILENO, runtime.stats());
  std::_Exit(0);
}

}  // namespace bench::serve
