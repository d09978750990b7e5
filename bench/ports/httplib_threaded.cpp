// A cpp-httplib server with a thread for each connection, in the settings that make it fastest.
#include <httplib.h>

#include <iostream>
#include <limits>

#include "common/command_line.hpp"

int main(int argc, char** argv) try {
  std::size_t port = 8080;
  std::size_t threads = 64;
  example::CommandLine flags{"Answers GET /health with cpp-httplib."};
  flags.add("port", "the port to listen on", port, 1, 65535);
  flags.add("threads", "how many connections to serve at once", threads, 1, 1000);
  if (!flags.parse(argc, argv)) return 0;

  httplib::Server server;
  server.Get("/health", [](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content("healthy", "text/plain");
  });
  // A connection holds one of the pool's threads for as long as it is open.
  server.new_task_queue = [threads] { return new httplib::ThreadPool{threads}; };
  server.set_keep_alive_max_count(std::numeric_limits<std::size_t>::max());
  server.set_tcp_nodelay(true);
  int listener = -1;
  server.set_socket_options(
      [&listener](int socket) { httplib::default_socket_options(listener = socket); });
  // The library's backlog of five would make most of a crowd wait a second to connect.
  if (!server.bind_to_port("127.0.0.1", static_cast<int>(port)) ||
      ::listen(listener, SOMAXCONN) != 0) {
    throw std::runtime_error{"cannot listen on port " + std::to_string(port)};
  }
  return server.listen_after_bind() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "httplib_threaded: " << error.what() << '\n';
  return 1;
}
