// The catalog example's handler with a thread for each connection, on plain blocking calls.
#include "catalog/catalog.hpp"
#include "common/service.hpp"
#include "line_server.hpp"

int main(int argc, char** argv) try {
  std::size_t port = 0;
  catalog::Settings settings;
  example::CommandLine flags{"Serves the catalog with a thread for each connection."};
  flags.add("port", "the port to listen on", port, 1, 65535);
  settings.add_flags(flags);
  if (!flags.parse(argc, argv)) return 0;
  example::raise_descriptor_limit();

  const auto plainly = [](const auto& call) {
    call();
    return hearth::Result<void>{};
  };
  catalog::Catalog products{settings, plainly, plainly};
  line_server::serve_on_threads(port, std::bind_front(&catalog::Catalog::answer, &products));
} catch (const std::exception& error) {
  return example::complain("catalog_threaded", error);
}
