// hearth-bench load: the client of `serve`, for a server that is already running.
#include <fmt/format.h>

#include <memory>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "live/stage.hpp"
#include "serve/load.hpp"

namespace bench {
namespace {

struct LoadCommand {
  serve::Load load{.traffic = serve::traffics.front(),
                   .connections = 64,
                   .timing = {std::chrono::milliseconds{200}, std::chrono::milliseconds{500}}};
  std::uint16_t port = 0;
};

void execute_load(const LoadCommand& command) try {
  raise_descriptor_limit();
  const sockaddr_in address{AF_INET, htons(command.port), {htonl(INADDR_LOOPBACK)}, {}};
  fmt::print("{}", as_lines(serve::apply(command.load, address, Interrupt{}, [] {})));
} catch (const Unsupported& reason) {
  throw std::runtime_error{fmt::format("the server on port {}: {}", command.port, reason.what())};
} catch (const Interrupted&) {
  throw CLI::RuntimeError{interrupted_status};
}

}  // namespace

void add_load_command(CLI::App& app) {
  const auto state = std::make_shared<LoadCommand>();
  serve::Load& load = state->load;
  CLI::App& command = *app.add_subcommand("load", "Load a server on 127.0.0.1, as `try` may need");
  command.footer(describe_each("Protocols", serve::protocols()));
  add_parsed(command, "protocol", "NAME", "From the list below", [&load](const std::string& given) {
    load.protocol = find_named(serve::protocols(), "protocol", given);
  })->required();
  command.add_option("--port", state->port, "The server's")->required();
  add_parsed(command, "--connections", "N", "Connections [64]", [&load](const std::string& given) {
    load.connections = static_cast<unsigned>(parse_between(given, 1, serve::most_connections));
  });
  CLI::Option* rate =
      add_parsed(command, "--rate", "RATE", "An open loop, of so many requests a second",
                 [&load](const std::string& given) { load.rate = parse_rate(given); });
  add_parsed(command, "--deadline", "TIME", "Count only the answers that come within this time",
             [&load](const std::string& given) { load.deadline = parse_duration(given); });
  command.add_flag("--cold", load.is_cold, "Ask nothing before the load begins")->needs(rate);
  add_timing_flags(command, load.timing);
  command.callback([state] { execute_load(*state); });
}

}  // namespace bench
