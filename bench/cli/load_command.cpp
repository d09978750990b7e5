// hearth-bench load: the client of `serve`, for a server that is already running.
#include "cli/commands.hpp"
#include "live/stage.hpp"
#include "serve/load.hpp"

namespace bench {
namespace {

struct LoadCommand {
  explicit LoadCommand(CLI::App& command) {
    command.footer(describe_each("Protocols", serve::protocols()));
    const auto protocol = [](std::string_view name) {
      return find_named(serve::protocols(), "protocol", name);
    };
    add_value(command, "protocol", "NAME", "From the list below", load.protocol, protocol)
        ->required();
    command.add_option("--port", port, "The server's")->required();
    add_value(command, "--connections", "N", "Connections [64]", load.connections,
              Between{1, serve::most_connections});
    CLI::Option* rate =
        add_value(command, "--rate", "RATE", "An open loop, of so many requests a second",
                  load.rate, parse_rate);
    add_value(command, "--deadline", "TIME", "Count only the answers that come within this time",
              load.deadline, parse_duration);
    command.add_flag("--cold", load.is_cold, "Ask nothing before the load begins")->needs(rate);
    add_timing_flags(command, load.timing);
  }

  void execute() const try {
    raise_descriptor_limit();
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    fmt::print("{}", as_lines(serve::apply(load, address, Interrupt{}, [] {})));
  } catch (const Unsupported& reason) {
    throw std::runtime_error{fmt::format("the server on port {}: {}", port, reason.what())};
  } catch (const Interrupted&) {
    throw CLI::RuntimeError{interrupted_status};
  }

  serve::Load load{.connections = 64,
                   .timing = {std::chrono::milliseconds{200}, std::chrono::milliseconds{500}}};
  std::uint16_t port = 0;
};

}  // namespace

void add_load_command(CLI::App& app) {
  add_command<LoadCommand>(app, "load", "Load a server on 127.0.0.1, as `try` may need");
}

}  // namespace bench
